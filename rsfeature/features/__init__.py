"""Bands derived from a scene in the block path."""
