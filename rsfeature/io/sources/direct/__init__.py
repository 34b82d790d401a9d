"""Read TIFF and ENVI pixels without GDAL's drivers and block cache, from local or remote files."""
