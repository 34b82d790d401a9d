"""Export a scene as a lazy DataArray, with the metadata needed to import it as the same scene."""

import itertools
import math
import operator
from typing import Any

import numpy as np
from rasterio.windows import Window
lazy import dask.array as da
lazy import xarray as xr

from rsfeature.io.sources.xarray_import import ACQUISITION_COORDINATE, MASK_COORDINATE
from rsfeature.raster.fill import build_fill_detectors
from rsfeature.raster.scene import Scene

_MAX_CHUNK_VALUES = 2**24


def export_dataarray(scene: Scene) -> xr.DataArray:
    """Return the stored values of `scene` as a lazy (band, y, x) DataArray.

    Band metadata are coordinates, so that they survive any selection. If `scene` has a mask or may have
    untagged fill, the lazy (y, x) coordinate `masked` is true at the excluded pixels. In a dated stack it is
    (band, y, x), since each date has its own mask.
    """
    import rioxarray  # noqa: F401

    pixels, masked = _build_dask_arrays(scene)
    grid, source_bands, bands = scene.grid, scene.source_bands, scene.bands
    has_shifted_band = any(source_band.source.grid.bounds != grid.bounds for source_band in source_bands)
    may_have_fill = build_fill_detectors(source_bands, scene.data_range)
    needs_mask = scene.masks or may_have_fill or has_shifted_band or scene.mapping or scene.area is not None
    coords: dict[str, Any] = {"band": np.arange(1, len(bands) + 1)}
    coords[MASK_COORDINATE] = (("band", "y", "x")[-masked.ndim :], masked) if needs_mask else False
    rows, columns = np.arange(grid.height), np.arange(grid.width)
    a, b, c, d, e, f = grid.transform[:6]
    if b == d == 0:
        coords |= {"y": f + e * (rows + 0.5), "x": c + a * (columns + 0.5)}
    else:  # a rotated grid has no one-dimensional map coordinates
        coords |= {"source_row": ("y", rows), "source_column": ("x", columns)}

    attrs = {}
    for coordinate, attribute, default, values in (
        ("nodata", "_FillValue", math.nan, [source_band.stored_nodata for source_band in source_bands]),
        ("scale_factor", "scale_factor", 1, [source_band.scale for source_band in source_bands]),
        ("add_offset", "add_offset", 0, [source_band.offset for source_band in source_bands]),
    ):
        first, *others = np.unique(np.array(values, float))
        if others:
            coords[coordinate] = "band", np.array(values, float)
        elif not np.array_equal(first, default, equal_nan=True):
            attrs[attribute] = int(first) if coordinate == "nodata" and first.is_integer() else first.item()
    band_coords: dict[str, list[Any]] = {
        "long_name": [band.name or "" for band in bands],
        "wavelength": [band.wavelength or 0.0 for band in bands],
        "sensor": [band.sensor or "" for band in bands],
        "stack_date": [band.date or 0 for band in bands],
        "auxiliary": [band.auxiliary and i not in scene.selected_bands for i, band in enumerate(bands)],
        "keeps_fill": [source_band.keeps_fill for source_band in source_bands],
        "band_units": [band.units or "" for band in bands],
        "scale_inferred": [source_band.is_scale_inferred for source_band in source_bands],
    }
    if any(source_band.sun_sine != 1 for source_band in source_bands):
        band_coords["sun_sine"] = [source_band.sun_sine for source_band in source_bands]
    coords |= {name: ("band", values) for name, values in band_coords.items() if any(values)}
    if _is_dated_stack(scene):
        coords[ACQUISITION_COORDINATE] = (
            "band",
            np.array([band.acquisition_date for band in source_bands], "datetime64[s]"),
        )
    if len(scene.selected_bands) < len(bands):
        coords["bbl"] = "band", np.isin(range(len(bands)), scene.selected_bands).astype(np.int8)

    array = xr.DataArray(pixels, coords, ("band", "y", "x"), scene.name, attrs)
    if grid.gcps:
        return array.rio.write_gcps(grid.gcps, grid.crs, inplace=True)
    if grid.crs:
        array.rio.write_crs(grid.crs, inplace=True)
    return array.rio.write_transform(grid.transform, inplace=True)


def _build_dask_arrays(scene: Scene) -> tuple[Any, Any]:
    """Build the (band, y, x) pixels and the (y, x) mask. They share one read per chunk of whole tiles."""
    band_count, name = len(scene.source_bands), f"scene-{scene.compute_fingerprint()}"
    dtype = scene.get_block_dtype(range(band_count))
    max_bytes = min(_MAX_CHUNK_VALUES // band_count, 2**21) * dtype.itemsize
    tiles = da.core.normalize_chunks(scene.tile_shape, scene.grid.shape)
    chunks = da.core.normalize_chunks("auto", scene.grid.shape, max_bytes, dtype, previous_chunks=tiles)
    spans = (enumerate(itertools.pairwise(itertools.accumulate(sizes, initial=0))) for sizes in chunks)
    graph: dict[Any, Any] = {name: scene}
    pixel_tasks, mask_tasks, band_chunks = {}, {}, ((band_count,),) * _is_dated_stack(scene)
    for (y, rows), (x, columns) in itertools.product(*spans):
        graph[f"read-{name}", y, x] = _read_chunk, name, Window.from_slices(rows, columns)
        pixel_tasks[f"pixels-{name}", 0, y, x] = operator.getitem, (f"read-{name}", y, x), 0
        mask_tasks[f"masked-{name}", *(0,) * len(band_chunks), y, x] = (
            operator.getitem,
            (f"read-{name}", y, x),
            1,
        )
    pixels = da.Array(graph | pixel_tasks, f"pixels-{name}", ((band_count,), *chunks), dtype)
    return pixels, da.Array(graph | mask_tasks, f"masked-{name}", (*band_chunks, *chunks), bool)


def _is_dated_stack(scene: Scene) -> bool:
    return all(band.acquisition_date for band in scene.source_bands)


def _read_chunk(scene: Scene, window: Window) -> tuple[np.ndarray, np.ndarray]:
    """Read the (band, y, x) stored values of `window`, and its mask, for each band in a dated stack."""
    bands, is_dated, pixels, masks = scene.bands, _is_dated_stack(scene), [], []
    for _, indices in itertools.groupby(range(len(bands)), lambda index: is_dated and bands[index].date):
        with scene.open(list(indices)) as reader:
            block = reader(window)
        pixels.append(block.pixels)
        masks.append(np.broadcast_to(False if block.masked is None else block.masked, block.pixels.shape))
    return (np.concatenate(pixels), np.concatenate(masks)) if is_dated else (pixels[0], masks[0][0].copy())
