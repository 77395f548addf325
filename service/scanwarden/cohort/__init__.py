"""`scanwarden cohort`: selects the rows of a feature table that a person should review."""
