"""Encodes reports in formats other than JSON."""
