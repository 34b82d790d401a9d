"""A raster whose grid and type come from a catalogue, so that it is first opened when it is read."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from rasterio.windows import Window

from rsfeature.errors import RsfeatureError
from rsfeature.io.sources.direct.file_reader import FileReader, GdalReader
from rsfeature.io.sources.direct.remote_file import get_request_pool
from rsfeature.io.sources.gdal_source import GdalSource, open_raster
from rsfeature.raster.grid import Grid

_validations, _lock = WeakKeyDictionary[GdalSource, Future[None]](), threading.Lock()


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DeclaredSource(GdalSource):
    """Its reader raises if the header of the file contradicts `grid` or `dtypes`."""

    dtypes: tuple[str, ...]

    def open(self) -> GdalReader:
        if self.is_warped:  # GDAL then locates and converts the pixels by the header
            return super().open()
        with _lock:
            request = _validations.get(self)
            if not request or (request.done() and request.exception()):
                _validations[self] = request = get_request_pool().submit(self._validate_header)
        reader = _ValidatingReader(self, self.path, self._open_dataset, None)
        reader.validation = request
        return reader

    def _validate_header(self) -> None:
        with open_raster(self.path) as dataset:
            grid, dtypes = Grid.from_dataset(dataset), tuple(dataset.dtypes)
        if not is_same_grid(self.grid, grid) or dtypes != self.dtypes:
            raise RsfeatureError(
                f"{self.name} has {_format_header(grid, dtypes)}, but its STAC item declares "
                f"{_format_header(self.grid, self.dtypes)}. Correct the item, or pass it alone."
            )


class _ValidatingReader(FileReader):
    """Awaits `validation` on its first read, so that the requests for many headers overlap."""

    validation: Future[None]

    def __call__(self, bands: Sequence[int], window: Window, out: np.ndarray) -> np.ndarray:
        self.validation.result()
        return super().__call__(bands, window, out)


def is_same_grid(declared: Grid, actual: Grid) -> bool:
    """Return whether `actual` is `declared` within a hundredth of a pixel, or else has only its shape."""
    if declared.shape != actual.shape or not actual.has_transform:
        return declared.shape == actual.shape and not actual.gcps
    errors = (declared.compute_relative_transform(actual) - np.eye(2, 3)) * [*declared.shape[::-1], 1]
    return bool(np.abs(errors).max() < 0.01) and declared.has_same_crs(actual)


def _format_header(grid: Grid, dtypes: Sequence[str]) -> str:
    left, _, _, top = grid.bounds
    return (
        f"{len(dtypes)} x {grid.height} x {grid.width} {dtypes[0]} values, with pixels of "
        f"{grid.pixel_size[0]:g} from ({left:.10g}, {top:.10g}) in {grid.crs}"
    )
