"""Image quality measurements of a head scan, and their findings."""
