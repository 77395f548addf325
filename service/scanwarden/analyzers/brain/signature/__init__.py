"""Identifies the scanner from the pixels of a head scan."""
