"""The records that are stored, and returned by the APIs."""
