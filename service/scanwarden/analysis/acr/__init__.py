"""Recognizes the ACR phantom, so that no analyzer takes it for anatomy."""
