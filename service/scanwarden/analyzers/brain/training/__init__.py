"""Fits the brain references, and trains the brain networks."""
