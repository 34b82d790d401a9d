"""URLs, and GDAL's options for them."""

import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from rsfeature.errors import redact_credentials

_GDAL_PREFIXES = {
    "http": "/vsicurl/http://",
    "https": "/vsicurl/https://",
    "s3": "/vsis3/",
    "gs": "/vsigs/",
    "az": "/vsiaz/",
}
_HTTP_RETRY_OPTIONS = {
    "GDAL_HTTP_MAX_RETRY": "4",
    "GDAL_HTTP_RETRY_DELAY": "0.5",  # seconds, roughly doubled after every retry
    # 0 is a request that got no response. "ALL" would also retry the 404 of every absent sidecar file.
    "GDAL_HTTP_RETRY_CODES": "0,408,429,500,502,503,504",
    "GDAL_HTTP_CONNECTTIMEOUT": "20",
    "GDAL_HTTP_LOW_SPEED_TIME": "30",
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1",
}


def is_remote(path: str) -> bool:
    """Return whether `path` contains a URL or a network file system prefix of GDAL."""
    return bool(re.search(r"\w://|/vsi(?:curl|s3|gs|az|adls|oss|swift)", path))


def make_absolute(location: str, directory: Path | None = None) -> str:
    """Resolve `location` against `directory`, by default the working directory, for use on any worker.

    `location` may be a subdataset, as in NETCDF:file.nc:red. URLs and GDAL virtual paths are unchanged.
    """
    if is_remote(location) or location.startswith("/vsi"):
        return location
    if subdataset := re.fullmatch(r'([A-Za-z]\w+):"?([^":]+)"?:(.+)', location):
        driver, file, variable = subdataset.groups()
        if Path(file := make_absolute(file, directory)).is_file():
            return f'{driver.upper()}:"{file}":{variable}'
    return os.path.abspath((directory or Path()) / os.path.expanduser(location))  # noqa: PTH100, PTH111


def to_gdal_path(path: str) -> str:
    """Convert a URL to a GDAL virtual path, for which GDAL uses range requests and resolves credentials."""
    scheme, _, address = path.partition("://")
    return _GDAL_PREFIXES[scheme.lower()] + address if address and scheme.lower() in _GDAL_PREFIXES else path


def build_http_options(path: str) -> dict[str, str]:
    """Return GDAL's options for the remote `path`, except those that are set in the environment."""
    options = dict(_HTTP_RETRY_OPTIONS)
    if redact_credentials(path).lower().endswith((".tif", ".tiff", ".jp2")):
        options["GDAL_DISABLE_READDIR_ON_OPEN"] = "EMPTY_DIR"  # saves one request per sidecar file
    # GDAL does not read the variable that other tools use for an S3-compatible endpoint.
    if url := os.environ.get("AWS_ENDPOINT_URL"):
        scheme, host, *_ = urlsplit(url)
        use_https = "NO" if scheme == "http" else "YES"
        options |= {"AWS_S3_ENDPOINT": host, "AWS_HTTPS": use_https, "AWS_VIRTUAL_HOSTING": "FALSE"}
    return {name: value for name, value in options.items() if name not in os.environ}
