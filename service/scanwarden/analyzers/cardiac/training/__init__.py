"""Training and fitting of the cardiac models."""
