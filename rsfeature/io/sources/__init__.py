"""Describe one file or array as a source of pixels."""
