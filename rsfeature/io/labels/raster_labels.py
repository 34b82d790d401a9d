"""Label rasters and arrays, aligned to a scene by their georeferencing."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from rasterio import warp
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window, intersect, subdivide, transform

from rsfeature.errors import RsfeatureError
from rsfeature.io.labels.aligned import AlignedLabelSource, LabelledPixels
from rsfeature.io.labels.raster_legend import read_raster_legend
from rsfeature.io.labels.recoding import EXCLUDED_ID, ClassRecoding
from rsfeature.io.sources.array_source import open_array_scene
from rsfeature.io.sources.gdal_source import open_raster
from rsfeature.legend import LegendEntry, validate_class_count, validate_class_ids
from rsfeature.limits import MAX_CLASSES
from rsfeature.options import SceneOptions
from rsfeature.raster import coordinates
from rsfeature.raster.grid import Grid
from rsfeature.storage.urls import redact_credentials

_PLACEHOLDER_CRS = "EPSG:3857"  # GDAL warps between grids with no CRS only if both are assigned the same one
_MAX_SEARCHED_PIXELS = 2**30  # a larger raster is taken to contain every id of its palette


@dataclass(frozen=True, eq=False)
class LabelRaster:
    """One band of class ids, in a file or in memory."""

    name: str
    grid: Grid
    source: str | np.ndarray  # a path, or (y, x) values
    nodata: float  # the value of unlabelled pixels
    entries: tuple[LegendEntry, ...] = ()
    is_rsfeature_output: bool = False
    recoding: ClassRecoding = field(default_factory=ClassRecoding)

    def find_class_ids(self, requested_ids: set[int]) -> set[int]:
        """Return class ids that occur in the raster. Reading stops once they include `requested_ids`."""
        is_large = self.grid.width * self.grid.height > _MAX_SEARCHED_PIXELS
        class_ids = {entry.id for entry in self.entries if is_large and entry.id is not None}
        source = _AlignedLabelRaster(self, Window(0, 0, self.grid.width, self.grid.height))
        for window in () if class_ids else subdivide(source.extent, 512, 8192):
            if requested_ids <= class_ids:
                break
            ids = source.read(window).class_ids
            class_ids.update(np.unique(ids[np.diff(ids, prepend=-1) != 0]).tolist())
        return class_ids

    def align_to_grid(self, grid: Grid) -> tuple[AlignedLabelSource, list[str]]:
        """Align the raster to the scene's `grid`. Also return notes on the alignment method."""
        label_grid, full_window = self.grid, Window(0, 0, grid.width, grid.height)
        if not (label_grid.has_transform and grid.has_transform):
            self._validate_same_pixels(grid)
            note = f"{self.name} was aligned to the scene pixel for pixel, since one has no georeferencing."
            needs_note = isinstance(self.source, str) and label_grid.has_transform != grid.has_transform
            return _AlignedLabelRaster(self, full_window), [note] if needs_note else []
        corners = coordinates.list_corners(np.array([0, 0, label_grid.width, label_grid.height]))
        map_corners = coordinates.apply_transform(label_grid.transform, corners)
        map_corners = coordinates.reproject_points(map_corners, label_grid.crs, grid.crs)
        with np.errstate(invalid="ignore"):
            offsets = coordinates.apply_transform(~grid.transform, map_corners) - corners
            # The tolerance avoids resampling for equivalent CRS definitions or a rounded origin.
            if np.abs(offsets - offsets[0].round()).max() < 1e-3:
                extent = Window(*map(round, offsets[0]), label_grid.width, label_grid.height)
                return _AlignedLabelRaster(self, extent), []
        if bool(label_grid.crs) != bool(grid.crs):
            raise RsfeatureError(
                f"{self.name} is not on the scene's grid, and {'it' if grid.crs else 'the scene'} has no "
                "CRS. Assign one, for example with `rio edit-info --crs`."
            )
        notes = [f"{self.name} is on another grid, and was resampled by nearest neighbour."]
        if not isinstance(self.source, str):
            return _AlignedLabelRaster(replace(self, source=self._resample_array(grid)), full_window), notes
        return _WarpedLabelRaster(self, self._compute_overlap_window(grid), grid), notes

    def _compute_overlap_window(self, grid: Grid) -> Window:
        """Return a window of `grid` that contains its overlap with the raster."""
        # Intersect in the raster's CRS first: distant parts of the raster may be undefined in the grid's.
        bounds = np.array([coordinates.compute_footprint(grid, self.grid.crs), self.grid.bounds])
        overlap = np.concatenate([bounds[:, :2].max(axis=0), bounds[:, 2:].min(axis=0)])
        corners = coordinates.list_corners(coordinates.reproject_bounds(overlap, self.grid.crs, grid.crs))
        pixel_bounds = coordinates.compute_bounds(coordinates.apply_transform(~grid.transform, corners))
        padded_bounds = pixel_bounds + np.array([-1, -1, 2, 2])
        left, top, right, bottom = padded_bounds.clip(0, [grid.width, grid.height] * 2).astype(int).tolist()
        return Window(left, top, right - left, bottom - top)

    def _validate_same_pixels(self, grid: Grid) -> None:
        """Raise unless the raster and `grid` have the same shape and compatible ground control points."""
        points = [[(gcp.row, gcp.col, gcp.x, gcp.y) for gcp in gcps] for gcps in (self.grid.gcps, grid.gcps)]
        if points[0] != points[1] and self.grid.crs and grid.crs:
            raise RsfeatureError(
                f"{self.name} cannot be aligned, since it or the scene has only ground control points. "
                "Warp both to a map grid, for example with `gdalwarp`."
            )
        if self.grid.shape != grid.shape:
            raise RsfeatureError(
                f"{self.name} has the shape {self.grid.shape} and the scene {grid.shape}. "
                "Unless both are georeferenced, they must be the same size."
            )

    def _resample_array(self, grid: Grid) -> np.ndarray:
        return warp.reproject(
            np.asarray(self.source, float),
            np.empty((grid.height, grid.width)),
            src_transform=self.grid.transform,
            src_crs=self.grid.crs or _PLACEHOLDER_CRS,
            dst_transform=grid.transform,
            dst_crs=grid.crs or _PLACEHOLDER_CRS,
            dst_nodata=np.nan,
        )[0]

    def find_labelled_pixels(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the flat indices and the validated class ids of the `values` that are not nodata or NaN."""
        pixel_indices, ids = np.arange(values.size, dtype=np.int32), values.ravel()
        with np.errstate(over="ignore"):
            is_labelled = ids != self.nodata
        if ids.dtype.kind == "f":
            is_labelled &= ~np.isnan(ids)
        if not is_labelled.all():
            pixel_indices, ids = pixel_indices[is_labelled], ids[is_labelled]
        if len(ids):
            if ids.dtype.kind == "f" and (fractions := ids[ids != np.floor(ids)]).size:
                raise RsfeatureError(
                    f"{self.name} has values such as {fractions[0]:.6g}, so it looks like measurements. "
                    "A label raster must contain integer class ids."
                )
            min_id, max_id = ids.min().item(), ids.max().item()
            if max_id - min_id > MAX_CLASSES:
                validate_class_count(len(np.unique(ids)), self.name)
            validate_class_ids(min_id, max_id, self.name)
        if not self.recoding:
            return pixel_indices, ids.astype(np.int32)
        ids = self.recoding.recode_ids(ids.astype(np.int32))
        return pixel_indices[ids != EXCLUDED_ID], ids[ids != EXCLUDED_ID]


@dataclass(frozen=True, eq=False)
class _AlignedLabelRaster:
    """An `AlignedLabelSource` whose pixels coincide with the window `extent` of the grid."""

    raster: LabelRaster
    extent: Window

    @property
    def bounding_boxes(self) -> np.ndarray:
        return np.maximum(np.array(self.extent.toranges()).T.reshape(1, 4), 0)

    def clip_to_window(self, window: Window) -> Self | None:
        if not intersect(window, self.extent):
            return None
        if isinstance(self.raster.source, str):
            return replace(self, raster=replace(self.raster, entries=()))
        overlap = window.intersection(self.extent)
        return replace(self, raster=replace(self.raster, source=self._read_values(overlap)), extent=overlap)

    def _read_values(self, window: Window) -> np.ndarray:
        """Read the (y, x) values of `window`, which is in grid coordinates and within `extent`."""
        left, top = window.col_off - self.extent.col_off, window.row_off - self.extent.row_off
        source_window = Window(left, top, window.width, window.height)
        if not isinstance(self.raster.source, str):
            return self.raster.source[source_window.toslices()]
        with open_raster(self.raster.source) as dataset:
            values = dataset.read(1, window=source_window)
            if MaskFlags.per_dataset in dataset.mask_flag_enums[0]:
                return np.where(dataset.read_masks(1, window=source_window), values, np.nan)
            return values

    def read(self, window: Window) -> LabelledPixels:
        overlap = window.intersection(self.extent)
        pixel_indices, class_ids = self.raster.find_labelled_pixels(self._read_values(overlap))
        if overlap != window:
            start = (overlap.row_off - window.row_off) * window.width + overlap.col_off - window.col_off
            pixel_indices += pixel_indices // overlap.width * (window.width - overlap.width) + start
        return LabelledPixels(window, pixel_indices, class_ids, np.broadcast_to(np.int32(-1), len(class_ids)))


@dataclass(frozen=True, eq=False)
class _WarpedLabelRaster(_AlignedLabelRaster):
    """A label file that is resampled to `grid` as it is read."""

    grid: Grid

    def _read_values(self, window: Window) -> np.ndarray:
        with (
            open_raster(str(self.raster.source)) as dataset,
            WarpedVRT(
                dataset,
                src_crs=self.raster.grid.crs or _PLACEHOLDER_CRS,
                crs=self.grid.crs or _PLACEHOLDER_CRS,
                transform=transform(window, self.grid.transform),
                width=window.width,
                height=window.height,
                nodata=np.nan,
                dtype="float64",
                tolerance=1e-4,
            ) as warped,
        ):
            return warped.read(1)


def open_label_raster(path: str, encoding: str | None) -> LabelRaster:
    """Read the grid, nodata value, class names and palette of a label raster, but no pixels."""
    name = Path(redact_credentials(path)).name
    with open_raster(path) as dataset:
        if dataset.count - dataset.colorinterp.count(ColorInterp.alpha) != 1:
            raise RsfeatureError(
                f"{name} has {dataset.count} bands, but a label raster has one band of class ids. "
                "Check that the scene and the labels are not swapped."
            )
        entries = read_raster_legend(dataset, name, encoding)
        is_output = any(tag.startswith("RSFEATURE_") for tag in dataset.tags())
        return LabelRaster(name, Grid.from_dataset(dataset), path, dataset.nodata or 0, entries, is_output)


def wrap_label_array(array: Any, name: str) -> LabelRaster:
    """Wrap a (y, x) ndarray, masked array or DataArray of class ids. `name` is used in messages."""
    grid, nodata = None, 0.0
    is_single_band = array.ndim == 2 or (array.ndim == 3 and 1 in array.shape)
    if not is_single_band or array.dtype.kind not in "biuf":
        raise RsfeatureError(f"{name} is {array.dtype} of shape {array.shape}. Give (y, x) class ids.")
    if np.ma.isMaskedArray(array):
        array, nodata = np.ma.filled(array.astype(float), np.nan), np.nan
    elif hasattr(array, "dims"):
        cube = array if array.ndim == 3 else array.expand_dims("band")
        scene = open_array_scene(cube, SceneOptions(mask="none", nodata="none"))
        with scene.open([0]) as reader:
            array = reader(Window(0, 0, scene.grid.width, scene.grid.height)).pixels
        # If xarray has already replaced nodata by NaN, the tag is in the encoding, and 0 may be a class.
        tags = cube.attrs.get("_FillValue"), cube.attrs.get("nodata"), cube.encoding.get("_FillValue"), 0
        grid, nodata = scene.grid, next(tag for tag in tags if tag is not None)
    values = np.asarray(array if array.ndim == 2 else array.squeeze())
    return LabelRaster(name, grid or Grid(*values.shape), values, nodata)
