"""Read class labels from rasters, vector files and CSV tables, and align them to scene grids."""
