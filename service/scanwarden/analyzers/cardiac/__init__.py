"""The analyzer of short-axis cines."""
