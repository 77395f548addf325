"""Reads image files, assembles them into stacks, and converts stacks to arrays."""
