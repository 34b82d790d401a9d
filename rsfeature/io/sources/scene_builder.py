"""Build a scene by applying `SceneOptions` to the bands of files or arrays."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from rsfeature.bands import format_bands, select_bands
from rsfeature.errors import RsfeatureError
from rsfeature.io.sources.gdal_metadata import RasterMetadata
from rsfeature.io.sources.gdal_source import GdalSource
from rsfeature.io.sources.mask_bands import read_mask_file, separate_masks
from rsfeature.io.sources.target_grid import select_grids
from rsfeature.limits import MAX_ACQUISITIONS, MAX_BANDS
from rsfeature.options import SceneOptions
from rsfeature.raster.coverage import MIN_MASK_COVERAGE, compute_coverage
from rsfeature.raster.grid import Grid
from rsfeature.raster.inspection import read_band_sample
from rsfeature.raster.masks import ALPHA, Mask
from rsfeature.raster.scene import Scene
from rsfeature.raster.source import SourceBand
from rsfeature.raster.units import remove_product_units


def apply_scene_options(
    raster: RasterMetadata,
    options: SceneOptions,
    read_sample: Callable[[SourceBand], np.ndarray] = read_band_sample,
) -> RasterMetadata:
    """Separate the masks of one date from its bands, and apply the options mask, nodata, scale and offset.

    A band of `raster` is a mask only if the values from `read_sample` match the encoding that it declares.
    """
    bands, masks = separate_masks(raster, read_sample)
    # An alpha band or --nodata states what is missing, so that black and white pixels are data.
    if any(mask.encoding == ALPHA for mask in masks) or options.nodata is not None:
        bands = [replace(band, keeps_fill=True) for band in bands]
    if not bands:
        raise RsfeatureError(f"{raster.name} is only a mask. Pass it as --mask, and the bands as the scene.")

    if options.mask == "none":
        masks = []
    elif options.mask != "auto":
        masks += read_mask_file(options.mask)
        raster = replace(raster, notes=raster.notes + _check_mask_coverage(raster, masks[-1]))
    if options.scale is not None or options.offset is not None:
        bands = list(map(remove_product_units, bands))
    if overrides := options.overrides:
        bands = [replace(band, **overrides) for band in bands]
    return replace(raster, source_bands=tuple(bands), masks=tuple(masks))


def _check_mask_coverage(raster: RasterMetadata, mask: Mask) -> tuple[str, ...]:
    """Raise if `mask` does not overlap `raster`. Return a note if it leaves much of `raster` uncovered."""
    coverage = compute_coverage(raster.grid, mask.source_band.source.grid)
    if not coverage:
        raise RsfeatureError(
            f"The mask {mask.origin} does not overlap {raster.name}. Check its CRS, or pass another mask."
        )
    note = f"The mask {mask.origin} covers only {coverage:.0%} of the scene, and excludes nothing elsewhere."
    return (note,) if coverage < MIN_MASK_COVERAGE else ()


def stack_dates(rasters: Sequence[RasterMetadata], name: str) -> RasterMetadata:
    """Concatenate the bands of `rasters` into one raster called `name`. Date indices start at 1."""

    def assign_date(source_band: SourceBand, date_index: int) -> SourceBand:
        band = replace(source_band.band, date=date_index)
        return replace(source_band, band=band, acquisition_date=rasters[date_index - 1].date)

    bands, masks, descriptions = [], [], []
    for index, raster in enumerate(rasters, 1):
        bands += [assign_date(source_band, index) for source_band in raster.source_bands]
        masks += [Mask(assign_date(mask.source_band, index), mask.encoding) for mask in raster.masks]
        descriptions.append(f"date {index} is {raster.name}" + (f" ({raster.date})" if raster.date else ""))
    raster_notes = dict.fromkeys(note for raster in rasters for note in raster.notes)
    if len(rasters) > 6 and all(raster.date for raster in rasters):
        descriptions = [f"{len(rasters)} acquisitions from {rasters[0].date} to {rasters[-1].date}"]
    notes = f"Stacked: {'; '.join(descriptions)}.", *raster_notes
    labels = tuple(dict.fromkeys(path for raster in rasters for path in raster.labels))
    return RasterMetadata(name, tuple(bands), tuple(masks), rasters[0].date, notes=notes, labels=labels)


def build_scene(raster: RasterMetadata, options: SceneOptions) -> Scene:
    """Align `raster`, a result of `apply_scene_options`, to one grid, and select the bands to train on."""
    # A dated stack is limited by its acquisitions, since only its calendar's bands are held at once.
    band_counts = Counter(band.acquisition_date and band.band.date for band in raster.source_bands)
    for count, limit, unit in (
        (max(band_counts.values()), MAX_BANDS, "bands"),
        (len(band_counts), MAX_ACQUISITIONS, "acquisitions"),
    ):
        if count > limit:
            raise RsfeatureError(f"{raster.name} has {count} {unit}; the limit is {limit}. Give fewer.")
    name, (grid, mapping) = raster.name, select_grids(raster.grid, options, raster.name)
    source_grid = mapping.source if mapping else grid
    source_bands = tuple(_align_band(source_band, source_grid, name) for source_band in raster.source_bands)
    masks = tuple(
        Mask(_align_band(mask.source_band, source_grid, name), mask.encoding) for mask in raster.masks
    )

    bands = [source_band.band for source_band in source_bands]
    bad_bands = [index for index, source_band in enumerate(source_bands) if source_band.is_bad_band]
    auxiliary = [index for index, band in enumerate(bands) if band.auxiliary]
    default_bands = sorted(set(range(len(bands))).difference(bad_bands, auxiliary))
    selected = select_bands(bands, options.bands, options.exclude_bands, default_bands or range(len(bands)))

    notes = list(raster.notes)
    if options.bands is None and default_bands:
        if bad_bands:
            notes.append(f"In the bad band list, so not used: {format_bands(bands, bad_bands, 3)}.")
        if auxiliary:
            names = format_bands(bands, auxiliary)
            notes.append(f"Not reflectance, so used only if --bands names them: {names}.")
    pixel_sizes = {item.source.grid.pixel_size for item in source_bands if not item.band.auxiliary}
    if pixel_sizes - {grid.pixel_size}:
        method = "block means" if mapping and mapping.is_averaging else "nearest neighbour"
        notes.append(f"Bands are resampled to a pixel size of {grid.pixel_size[0]:g} by {method}.")
    return Scene(
        name=name, grid=grid, source_bands=source_bands, masks=masks, selected_bands=selected,
        date=raster.date, labels=raster.labels, notes=tuple(notes), mapping=mapping,
    )  # fmt: skip


def _align_band(source_band: SourceBand, grid: Grid, scene_name: str) -> SourceBand:
    """Return `source_band` on a grid whose axes are parallel to those of `grid`, as a reader requires."""
    source = source_band.source
    if source.grid is grid:
        return source_band
    if not (grid.has_transform and source.grid.has_transform):
        if source.grid.shape == grid.shape:
            is_aligned = source.grid.transform == grid.transform
            return source_band if is_aligned else replace(source_band, source=replace(source, grid=grid))
    elif (
        source.grid.has_same_crs(grid)
        and np.abs(grid.compute_relative_transform(source.grid)[[0, 1], [1, 0]]).max() < 1e-9
    ):
        return source_band
    elif isinstance(source, GdalSource) and grid.crs and source.grid.crs:
        return replace(source_band, source=replace(source, grid=grid, is_warped=True))
    raise RsfeatureError(
        f"{source.name} cannot be aligned to {scene_name}. Both need a CRS and a transform, or the same size."
    )
