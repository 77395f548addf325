"""Finds the scans in files, directories and manifests."""
