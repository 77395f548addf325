"""Acquisition parameters, and the protocol rules that constrain them."""
