"""Dimensionality reduction from n bands to k, and band ranking."""
