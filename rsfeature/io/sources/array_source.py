"""Open ndarrays, DataArrays and Datasets as scenes."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from rasterio.windows import Window
lazy from dask.tokenize import tokenize

from rsfeature.bands import Band
from rsfeature.block import Block
from rsfeature.errors import RsfeatureError
from rsfeature.io.sources.gdal_metadata import RasterMetadata
from rsfeature.io.sources.scene_builder import apply_scene_options, build_scene, stack_dates
from rsfeature.io.sources.xarray_import import (
    read_dataarray_grid,
    read_dataarray_metadata,
)
from rsfeature.io.sources.xarray_stacks import prepare_dataarray
from rsfeature.options import SceneOptions
from rsfeature.raster.grid import Grid
from rsfeature.raster.reader import SourceBandReader
from rsfeature.raster.scene import Scene
from rsfeature.raster.source import ReadFunction, Source, SourceBand
from rsfeature.storage.versions import create_unique_token
lazy from rsfeature.kernels.deinterleave import deinterleave_bands


@dataclass(frozen=True, eq=False, repr=False)
class ArraySource(Source):
    """A (band, y, x) array, in memory or lazy."""

    array: Any

    @contextmanager
    def open(self) -> Iterator[ReadFunction]:
        yield partial(_read_window, self.array, (0, 0))

    def get_version_token(self) -> object:
        # The Dask token of a lazy array does not follow the files behind it.
        return self.get_identity() if isinstance(self.array, np.ndarray) else create_unique_token()

    def get_identity(self) -> str:
        return tokenize(self.array)

    def supports_zero_copy(self, bands: Sequence[int]) -> bool:
        array = self.array
        return isinstance(array, np.ndarray) and array.strides[2] == array.itemsize and _is_consecutive(bands)


def _is_consecutive(indices: Sequence[int]) -> bool:
    return list(indices) == list(range(indices[0], indices[-1] + 1))


def _read_window(
    array: Any, origin: tuple[int, int], bands: Sequence[int], window: Window, out: np.ndarray
) -> np.ndarray:
    """Read `bands` of `window` from `array`, whose first pixel is at the (row, column) `origin`.

    The result is `out`, a new array, or a view of `array`.
    """
    (top, bottom), (left, right) = window.toranges()
    rows, columns = slice(top - origin[0], bottom - origin[0]), slice(left - origin[1], right - origin[1])
    if isinstance(array, np.ndarray) and array.dtype == out.dtype and array.strides[0] == array.itemsize:
        deinterleave_bands(array[:, rows, columns].transpose(1, 2, 0), bands, out)
        return out
    is_consecutive = _is_consecutive(bands)
    if isinstance(array, np.ndarray) and not is_consecutive:
        for plane, band in zip(out, bands, strict=True):
            plane[...] = array[band, rows, columns]
        return out
    pixels = array[slice(bands[0], bands[-1] + 1) if is_consecutive else list(bands), rows, columns]
    # The caller already runs inside a Dask task.
    pixels = pixels.compute(scheduler="synchronous") if hasattr(pixels, "compute") else pixels
    return np.asarray(pixels, out.dtype)


def _select_kernel_dtype(dtype: np.dtype) -> str:
    """Return the name of the type closest to `dtype` that the block reader supports."""
    if dtype.kind not in "buif":
        raise RsfeatureError(f"The array has dtype {dtype}. Convert it to an integer or floating-point type.")
    return {"bool": "uint8", "float128": "float64"}.get(dtype.name, dtype.name)


def open_array_scene(array: Any, options: SceneOptions) -> Scene:
    """Open `array`, which is a (band, y, x) ndarray, a DataArray or a Dataset, as a scene.

    With `options.stack`, it may also be a list of those, or have a first dimension of time.
    """
    arrays = array if isinstance(array, list) else [array]
    if options.datetime is not None and not hasattr(arrays[0], "dims"):
        raise RsfeatureError(
            "An ndarray has no dates, so --datetime cannot apply. Pass a DataArray with a time coordinate."
        )
    if options.stack and not hasattr(arrays[0], "dims"):
        dates = [date for item in arrays for date in (item if np.ndim(item) == 4 else [item])]
        rasters = [
            apply_scene_options(_build_ndarray_metadata(np.asanyarray(date)), options) for date in dates
        ]
        return build_scene(stack_dates(rasters, "array") if rasters[1:] else rasters[0], options)
    if hasattr(arrays[0], "dims"):
        cube = prepare_dataarray(arrays, options)
        if dims := [dim for dim in cube.dims[:-3] if cube.sizes[dim] > 1]:
            raise RsfeatureError(
                f"The array has the extra dimension '{dims[0]}'. Select one index along it, or pass --stack."
            )
        cube = cube.squeeze(cube.dims[:-3])
        # `data` would load a file-backed variable entirely, and xarray has no public way to detect one.
        is_duck_array = cube.chunks or getattr(cube, "_in_memory", False)
        metadata = _build_dataarray_metadata(cube, cube.data if is_duck_array else cube.variable)
    else:
        metadata = _build_ndarray_metadata(np.asanyarray(array))
    return build_scene(apply_scene_options(metadata, options), options)


def _build_ndarray_metadata(array: np.ndarray) -> RasterMetadata:
    """Describe the (band, y, x) `array`. The masked values of a masked array become NaN."""
    if array.ndim != 3 or not array.size:
        raise RsfeatureError(f"The array has shape {array.shape}. Pass a non-empty (band, y, x) array.")
    nodata = math.nan if np.ma.is_masked(array) else None
    if nodata is not None:
        array = np.ma.filled(array.astype(np.promote_types(array.dtype, np.float32)), nodata)
    band_count, height, width = array.shape
    source = ArraySource("array", Grid(height, width), (1, width), np.asarray(array))
    dtype = _select_kernel_dtype(array.dtype)
    source_bands = tuple(SourceBand(source, index, dtype, nodata=nodata) for index in range(band_count))
    return RasterMetadata("array", source_bands)


def _build_dataarray_metadata(cube: Any, array: Any) -> RasterMetadata:
    """Describe the normalised DataArray `cube`, whose pixels are read from `array`."""
    tile_shape = (cube.chunks[-2][0], cube.chunks[-1][0]) if cube.chunks else (1, cube.shape[-1])
    source = ArraySource("array", read_dataarray_grid(cube), tile_shape, array)
    return read_dataarray_metadata(cube, source, _select_kernel_dtype(cube.dtype))


@dataclass(frozen=True)
class ChunkReader:
    """Converts the chunks of a DataArray to blocks. It stores only metadata."""

    scene: Scene
    source: Source

    @property
    def bands(self) -> tuple[Band, ...]:
        return self.scene.bands

    def read_block(self, pixels: np.ndarray, bands: Sequence[int], origin: tuple[int, int] = (0, 0)) -> Block:
        """Read `bands` from `pixels`, a (band, y, x) chunk with all bands at the (row, column) `origin`."""
        scene, read_functions = self.scene, {self.source: partial(_read_window, pixels, origin)}
        with scene.open(bands, SourceBandReader(scene.source_grid, read_functions)) as reader:
            return reader(Window(origin[1], origin[0], pixels.shape[2], pixels.shape[1]))


def build_chunk_reader(cube: Any, options: SceneOptions) -> ChunkReader:
    """Build the reader of `cube`, a result of `normalize_dataarray`.

    No pixel is computed, so mask bands are identified only by name.
    """
    metadata = _build_dataarray_metadata(cube, None)
    scene = build_scene(apply_scene_options(metadata, options, read_sample=lambda _: np.empty(0)), options)
    return ChunkReader(scene, metadata.source_bands[0].source)
