"""Preview images of scenes and their class maps, at a cost that is independent of the batch size."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date

import numpy as np
from matplotlib.colors import to_rgba_array
from rasterio.windows import Window, union

from rsfeature.bands import format_band
from rsfeature.features.temporal import find_resampled_scene
from rsfeature.io.sources.gdal_source import open_raster
from rsfeature.legend import MapClass
from rsfeature.raster.scene import Scene

MAX_SIDE = 640  # pixels along either side of an image
MAX_VALUE_COUNT = 300_000_000  # stored values read for the previews; a larger scene is shown as a crop
MAX_TILE_COUNT = 100  # in a mosaic
READ_SIZE = 1024  # rows and columns per read
WAVELENGTHS = {"blue": 480, "green": 560, "red": 660, "nir": 850, "swir1": 1630}  # nanometres
# In order of preference. The first keeps vegetation green, and shows water and soil better than true colour.
COMPOSITES = [("swir1", "nir", "red"), ("red", "green", "blue"), ("nir", "red", "green")]

type MappedScene = tuple[Scene, str]  # a scene and the path of its class map


@dataclass(frozen=True, eq=False)
class Preview:
    """(y, x, 4) RGBA images of one extent, transparent at missing pixels, with their captions."""

    title: str
    band_caption: str
    size_caption: str
    composite: np.ndarray
    class_map: np.ndarray
    overview: np.ndarray | None = None  # the whole class map, if the other two images are crops
    # Of a time series:
    clear_counts: np.ndarray | None = None  # (y, x) observations, NaN outside the scenes
    clear_shares: dict[date, float] | None = None  # of the pixels, by date


def build_previews(classes: Sequence[MapClass], tiles: Sequence[MappedScene]) -> list[Preview]:
    """Build one mosaic of `tiles` if they are few and adjacent, and otherwise previews of at most two."""
    if windows := find_mosaic_windows([scene for scene, _ in tiles]):
        return [_render_view(classes, tiles, windows, union(windows))]
    indices = sorted({len(tiles) // 3, 2 * len(tiles) // 3}) if tiles else []
    return [_build_scene_preview(classes, tiles[index], MAX_VALUE_COUNT // len(indices)) for index in indices]


def _count_values(scene: Scene) -> int:
    return scene.grid.height * scene.grid.width * len(scene.stored.bands)


def find_mosaic_windows(scenes: Sequence[Scene]) -> list[Window] | None:
    """Return each scene's window on the grid of the first, or None if they do not form a useful mosaic."""
    if not 1 < len(scenes) <= MAX_TILE_COUNT or sum(map(_count_values, scenes)) > MAX_VALUE_COUNT:
        return None
    windows = []
    for grid in (scene.grid for scene in scenes):
        shift = ~scenes[0].grid.transform @ grid.transform
        if grid.crs != scenes[0].grid.crs or not np.allclose(shift.column_vectors[:2], np.eye(2)):
            return None
        windows.append(Window(round(shift.c), round(shift.f), grid.width, grid.height))
    extent = union(windows)
    fill_ratio = sum(window.width * window.height for window in windows) / (extent.width * extent.height)
    # Distant scenes would be too small to see, and several dates of one footprint would occlude each other.
    return windows if 0.15 < fill_ratio < 1.5 else None


def _build_scene_preview(classes: Sequence[MapClass], tile: MappedScene, max_value_count: int) -> Preview:
    """Preview the whole scene, or above `max_value_count` its most diverse crop, with an overview."""
    scene, path = tile
    height, width = scene.grid.shape
    extent = Window(0, 0, width, height)
    if _count_values(scene) <= max_value_count:
        return _render_view(classes, [tile], [extent], extent)
    step = math.ceil(max(height, width) / MAX_SIDE)
    with open_raster(path) as raster:
        class_ids = raster.read(1, out_shape=(math.ceil(height / step), math.ceil(width / step)), masked=True)

    def compute_diversity(corner: tuple[int, int]) -> float:
        crop_ids = class_ids[*(slice(start // step, (start + MAX_SIDE) // step + 1) for start in corner)]
        return np.sqrt(np.unique(crop_ids.compressed(), return_counts=True)[1]).sum()

    starts = (np.linspace(0, max(size - MAX_SIDE, 0), 8).astype(int).tolist() for size in (height, width))
    top, left = max(itertools.product(*starts), key=compute_diversity)
    crop = Window(left, top, MAX_SIDE, MAX_SIDE).intersection(extent)
    overview = colorize_map(classes, class_ids.filled(0), ~np.ma.getmaskarray(class_ids))
    for margin, color in [(8, 255), (4, (0, 0, 0, 255))]:  # outline the crop in white and black
        slices = [slice(max(low // step - margin, 0), high // step + margin) for low, high in crop.toranges()]
        box = overview[*slices]
        box[:4] = box[-4:] = box[:, :4] = box[:, -4:] = color
    return replace(_render_view(classes, [tile], [extent], crop), overview=_orient_north_up(overview, scene))


def _render_view(
    classes: Sequence[MapClass], tiles: Sequence[MappedScene], windows: Sequence[Window], view: Window
) -> Preview:
    """Render `view`, decimated to `MAX_SIDE`. `windows` locate the `tiles` on the same grid as `view`."""
    step = math.ceil(max(view.height, view.width) / MAX_SIDE)
    view_rows, view_columns = (np.arange(start, stop, step) for start, stop in view.toranges())
    values = np.full((len(view_rows), len(view_columns), 3), np.nan)
    class_ids, is_mapped = np.zeros(values.shape[:2], np.int64), np.zeros(values.shape[:2], bool)
    clear_counts, clear_by_date = np.full(values.shape[:2], np.nan), defaultdict(list)
    for (scene, path), extent in zip(tiles, windows, strict=True):
        bands, channels = np.unique(_select_composite_bands(scene), return_inverse=True)
        row_chunks = _split_indices(view_rows - extent.row_off, extent.height)
        column_chunks = _split_indices(view_columns - extent.col_off, extent.width)
        with scene.open(bands.tolist()) as read_block, open_raster(path) as raster:
            for (y, rows), (x, columns) in itertools.product(row_chunks, column_chunks):
                top, left = int(rows[0]), int(columns[0])
                window = Window(left, top, int(np.ptp(columns)) + 1, int(np.ptp(rows)) + 1)
                indices = (rows - top)[:, None] * window.width + columns - left
                measurements = read_block(window).compute_measurements(indices.ravel())
                rgb = measurements[:, channels].reshape(*indices.shape, 3)
                np.copyto(values[y, x], rgb, where=np.isfinite(rgb))
                codes = raster.read(1, window=window).take(indices)
                np.copyto(class_ids[y, x], codes, where=codes != raster.nodata)
                is_mapped[y, x] |= codes != raster.nodata
                if series := find_resampled_scene(scene):
                    clear_counts[y, x] = 0
                    for day, is_clear in series.read_clear_pixels(window):
                        clear_counts[y, x] += (is_clear := is_clear.take(indices))
                        clear_by_date[day].append((is_clear.sum(), is_clear.size))
    clear_shares = {day: np.divide(*np.sum(rows, axis=0)) for day, rows in sorted(clear_by_date.items())}
    scene, scale = tiles[0][0], f", shown at 1:{step}" if step > 1 else ""
    return Preview(
        title=scene.name if len(tiles) == 1 else f"{len(tiles)} scenes",
        band_caption=_format_band_caption(scene),
        size_caption=f"{view.width:,} × {view.height:,} pixels{scale}.",
        composite=_orient_north_up(_stretch_contrast(values), scene),
        class_map=_orient_north_up(colorize_map(classes, class_ids, is_mapped), scene),
        clear_counts=_orient_north_up(clear_counts, scene) if clear_shares else None,
        clear_shares=clear_shares or None,
    )


def _split_indices(indices: np.ndarray, size: int) -> Iterator[tuple[slice, np.ndarray]]:
    """Split the ascending `indices` in [0, `size`) at multiples of `READ_SIZE`. Yield (slice, indices)."""
    for start, stop in itertools.pairwise(np.searchsorted(indices, [*range(0, size, READ_SIZE), size])):
        if stop > start:
            yield slice(start, stop), indices[start:stop]


def _select_composite_bands(scene: Scene) -> list[int]:
    """Return the band indices of the first available composite, or else three across the spectral range."""
    indices, matches, all_bands = scene.selected_bands, {}, scene.bands
    if series := find_resampled_scene(scene):  # the middle of the season has more light and less snow
        middle = len(series.series[0].steps) // 2 + 1
        indices = tuple(index for index in indices if all_bands[index].date == middle) or indices
    bands = [all_bands[index] for index in indices]
    for name, wavelength in WAVELENGTHS.items():
        errors = [0 if band.key == name else abs((band.wavelength or 0) / wavelength - 1) for band in bands]
        if min(errors) < 0.07:
            matches[name] = indices[np.argmin(errors)]
    for names in COMPOSITES:
        if set(names) <= set(matches):
            return [matches[name] for name in names]
    if len(indices) in (3, 4):  # assume RGB, or blue, green, red and near infrared
        return list(indices if len(indices) == 3 else indices[:0:-1])
    fractions = (0.7, 0.5, 0.2) if len(indices) <= 13 else (0.7, 0.25, 0.1)
    return [indices[int(len(indices) * fraction)] for fraction in fractions]


def _format_band_caption(scene: Scene) -> str:
    wavelengths = [(index, scene.bands[index].wavelength) for index in _select_composite_bands(scene)]
    labels = [f"{nm:.0f} nm" if nm else format_band(scene.bands, index) for index, nm in wavelengths]
    return "Red is {}, green {} and blue {}.".format(*labels)


def _stretch_contrast(values: np.ndarray) -> np.ndarray:
    """Convert (y, x, 3) `values` to RGBA with a percentile stretch of each band."""
    is_valid = np.isfinite(values).all(axis=-1)
    image = np.zeros((*is_valid.shape, 4), np.uint8)
    if is_valid.any():
        low, high = np.percentile(values[is_valid], [0.5, 99.5], axis=0)
        levels = np.clip((values[is_valid] - low) / np.where(high > low, high - low, 1), 0, 1) ** 0.9
        # Stretching bands independently oversaturates the colours, so desaturate them.
        image[is_valid, :3] = 255 * (0.62 * levels + 0.38 * levels.mean(axis=1, keepdims=True))
        image[is_valid, 3] = 255
    return image


def colorize_map(classes: Sequence[MapClass], class_ids: np.ndarray, is_mapped: np.ndarray) -> np.ndarray:
    """Convert `class_ids` to RGBA. Rejected pixels are black, and those outside `is_mapped` transparent."""
    legend_ids = [map_class.id for map_class in classes]
    palette = 255 * to_rgba_array([*(map_class.color for map_class in classes), "black", "none"])
    indices = np.where(np.isin(class_ids, legend_ids), np.searchsorted(legend_ids, class_ids), -2)
    return palette.round().astype(np.uint8)[np.where(is_mapped, indices, -1)]


def is_south_up(scene: Scene) -> bool:
    return bool(scene.grid.crs and scene.grid.transform.e > 0 and not scene.grid.gcps)


def _orient_north_up(image: np.ndarray, scene: Scene) -> np.ndarray:
    return image[::-1] if is_south_up(scene) else image
