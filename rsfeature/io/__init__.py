"""Everything that knows a file format: discovery, sources, labels and writers."""
