"""The types and functions that analyzers and checks share."""
