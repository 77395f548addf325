"""Checks that compare a scan with the other scans of a trial."""
