"""The table of satellite products, and the look-ups of file and band names in it."""
