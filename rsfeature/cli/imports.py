"""Reduce the import time of the library, which dominates a short run."""

import contextlib
import gc
import sys
from collections.abc import Iterator


@contextlib.contextmanager
def speed_up_imports(*unused_modules: str) -> Iterator[None]:
    """Pause garbage collection, and hide `unused_modules` from libraries that import them optionally."""
    gc.disable()
    hidden = {"boto3", *unused_modules} - sys.modules.keys()  # GDAL signs S3 requests itself
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]
        gc.freeze()
        gc.enable()
