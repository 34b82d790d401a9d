"""GDAL's options for reading a path, the retries that it lacks, and the translation of its errors."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import rasterio
import rasterio.cache
from rasterio._err import CPLE_BaseError  # rasterio raises its subclasses, but exports it nowhere else
from rasterio.env import get_gdal_config
from rasterio.errors import RasterioError
from rasterio.session import DummySession

from rsfeature.errors import RsfeatureError
from rsfeature.storage.urls import build_http_options, is_remote, redact_credentials, to_gdal_path

_READ_ERRORS = RasterioError, CPLE_BaseError, OSError
_GDAL_OPTIONS = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "TRUE",  # listing a directory for each of its files takes quadratic time
    "GDAL_NUM_THREADS": "1",  # Dask manages the threads
    "CPL_VSIL_GZIP_WRITE_PROPERTIES": "NO",
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",  # it returns arbitrary values for a truncated file
    # Both read a truncated file without an error.
    "GTIFF_DIRECT_IO": "NO",
    "GDAL_ONE_BIG_READ": "NO",
}


def build_environment(path: str) -> rasterio.Env:
    """Build this thread's GDAL options for `path`. A VRT gets HTTP options, as its sources may be remote."""
    http_options = build_http_options(path) if is_remote(path) or path.endswith(".vrt") else {}
    return rasterio.Env(session=DummySession(), **_GDAL_OPTIONS | http_options)


@contextmanager
def translate_read_errors(path: str) -> Iterator[None]:
    """Translate the errors from reading `path` into `RsfeatureError`."""
    try:
        yield
    except UnicodeError:
        location = redact_credentials(path)
        raise RsfeatureError(f"The header of {location} is not UTF-8. Save it in that encoding.") from None
    except _READ_ERRORS as error:
        cause = redact_credentials(str(error.__cause__ or error)).rstrip(". \n")
        remedy = "the URL and its credentials" if is_remote(path) else "that it is a complete raster file"
        # The original error is not chained, because it may contain credentials.
        raise RsfeatureError(f"Cannot read {redact_credentials(path)}: {cause}. Check {remedy}.") from None


def retry_remote[Result](path: str, function: Callable[[], Result]) -> Result:
    """Call `function`, which reads `path`, and repeat it on failure if `path` is remote.

    GDAL retries a failed request, but it caches a response whose body was cut short, as if the file ended.
    """
    for _ in range(int(get_gdal_config("GDAL_HTTP_MAX_RETRY") or 0) if is_remote(path) else 0):
        try:
            return function()
        except _READ_ERRORS as error:
            if re.search("HTTP response code|CURL error", str(error)):  # permanent, or retried by GDAL
                raise
            rasterio.cache.invalidate(to_gdal_path(path))
    return function()
