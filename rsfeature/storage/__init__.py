"""Paths, URLs, archives and atomic writes."""
