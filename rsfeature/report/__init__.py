"""Results as figures and as one page."""
