"""Trains the networks, and fits the references and baselines."""
