"""Sends alerts about findings."""
