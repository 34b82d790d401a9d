"""The raster data model, independent of any file format."""
