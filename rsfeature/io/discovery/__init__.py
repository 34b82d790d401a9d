"""Resolve the arguments that name scenes into scenes."""
