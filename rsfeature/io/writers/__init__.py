"""Writers of output rasters."""
