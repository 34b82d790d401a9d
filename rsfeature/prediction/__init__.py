"""Apply a model to scenes, block by block, and produce arrays or files."""
