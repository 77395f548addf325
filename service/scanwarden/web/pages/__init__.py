"""The dashboard. Its pages are read-only; their forms post to the API."""
