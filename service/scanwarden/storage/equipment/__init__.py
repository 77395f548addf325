"""Scanner records: matching headers to them, and naming, merging and splitting them."""
