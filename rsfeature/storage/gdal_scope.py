"""Process-wide settings that hold only while the library is using GDAL."""

import logging
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import rasterio.cache
from rasterio.env import get_gdal_config, set_gdal_config
from rasterio.errors import NotGeoreferencedWarning

from rsfeature.storage.urls import redact_credentials

GDAL_CACHE_BYTES = 64 * 2**20
# GDAL's warnings, such as the one before each retry, reach these loggers with the whole URL.
_RASTERIO_LOGGERS = [f"rasterio.{module}" for module in ("_base", "_env", "_err", "_io", "env")]

_lock, _restore, _active_scopes = threading.Lock(), ExitStack(), list[None]()


@contextmanager
def enter_gdal_scope(cache_bytes: int = GDAL_CACHE_BYTES) -> Iterator[None]:
    """Limit GDAL's block cache, redact rasterio's log records and ignore `NotGeoreferencedWarning`.

    Scopes may overlap across threads: the first applies the settings, and the last restores them.
    """
    with _lock:
        if not _active_scopes:
            _apply_settings(cache_bytes)
        _active_scopes.append(None)
    try:
        yield
    finally:
        with _lock:
            _active_scopes.pop()
            if not _active_scopes:
                _restore.close()


def clear_remote_cache() -> None:
    """Discard what GDAL has cached of remote files, which may have changed since an earlier command."""
    rasterio.cache.invalidate_all()


def _apply_settings(cache_bytes: int) -> None:
    # Each block is read once, so GDAL's default of 5% of the machine's memory only costs time.
    if "GDAL_CACHEMAX" not in os.environ:
        _restore.callback(set_gdal_config, "GDAL_CACHEMAX", get_gdal_config("GDAL_CACHEMAX"))
        set_gdal_config("GDAL_CACHEMAX", cache_bytes)
    for logger in map(logging.getLogger, _RASTERIO_LOGGERS):
        logger.addFilter(_redact_record)
        _restore.callback(logger.removeFilter, _redact_record)
    # `catch_warnings` would also discard the filters that other threads add meanwhile.
    warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module="rasterio|rsfeature")
    _restore.callback(_remove_warning_filter, warnings.filters, warnings.filters[0])


def _remove_warning_filter(filters: Any, entry: tuple) -> None:
    with suppress(ValueError):
        filters.remove(entry)


def _redact_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = redact_credentials(record.getMessage()), None
    return True
