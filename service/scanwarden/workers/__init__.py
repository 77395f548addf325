"""Runs analyses in other processes."""
