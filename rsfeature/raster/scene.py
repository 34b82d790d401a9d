"""The format-independent description of a scene."""

import datetime
import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from rsfeature.bands import Band
from rsfeature.block import Block
from rsfeature.raster.aoi import list_area_windows, read_area_block
from rsfeature.raster.fill import DataRange
from rsfeature.raster.grid import Grid
from rsfeature.raster.masks import Mask
from rsfeature.raster.prefetch import forward_prefetch
from rsfeature.raster.reader import BlockReader, SourceBandReader, build_empty_block, open_block_reader
from rsfeature.raster.resampling import GridMapping
from rsfeature.raster.source import Source, SourceBand
from rsfeature.storage.input_files import map_concurrently
from rsfeature.storage.urls import is_remote


@dataclass(frozen=True, kw_only=True, eq=False)
class Scene:
    """Bands on one grid. It holds no file handle, so it can be pickled into tasks."""

    name: str  # unique in a batch and safe as a file name
    grid: Grid
    source_bands: tuple[SourceBand, ...] = field(repr=False)  # parallel to `bands`
    masks: tuple[Mask, ...] = field(default=(), repr=False)
    selected_bands: tuple[int, ...]  # indices to train on: the requested bands, without those flagged as bad
    date: datetime.date | None = None
    labels: tuple[str, ...] = field(default=(), repr=False)  # label files that a scene list assigns to it
    notes: tuple[str, ...] = ()  # messages on how it is read; `diagnose_scene` adds those that need pixels
    data_range: DataRange | None = field(default=None, repr=False)  # of the training data, to detect fill
    mapping: GridMapping | None = field(default=None, repr=False)  # if the bands are read on another grid
    area: Any = field(default=None, repr=False)  # polygons in pixel coordinates, outside which all is masked
    skips_masked_blocks: bool = False  # a block that the masks exclude entirely is not read

    @property
    def source_grid(self) -> Grid:
        """The grid on which the bands are read and masked."""
        return self.mapping.source if self.mapping else self.grid

    @property
    def bands(self) -> tuple[Band, ...]:
        return tuple(source_band.band for source_band in self.source_bands)

    @property
    def stored(self) -> Scene:
        """The scene of stored values from which this one derives."""
        return self

    @property
    def tile_shape(self) -> tuple[int, int]:
        """The (rows, columns) that are cheapest to read: a tile of the source with the smallest pixels."""
        bands = [band for band in self.source_bands if not band.band.auxiliary] or self.source_bands
        source = min((band.source for band in bands), key=lambda source: source.grid.pixel_size)
        scale = source.grid.pixel_size[0] / self.source_grid.pixel_size[0]
        rows, columns = (max(round(size * scale), 1) for size in source.tile_shape)
        rows, columns = self.mapping.scale_tile_shape((rows, columns)) if self.mapping else (rows, columns)
        return min(rows, self.grid.height), min(columns, self.grid.width)

    @property
    def tile_origin(self) -> tuple[int, int]:
        """The (row, column) of the first pixel among the stored tiles."""
        return (self.mapping and self.mapping.offset) or (0, 0)

    @property
    def files(self) -> tuple[str, ...]:
        """The absolute paths or URLs of all input files. A URL may contain credentials."""
        return tuple(dict.fromkeys(file for source in self.sources for file in source.list_files()))

    def with_data_range(self, data_range: DataRange | None) -> Self:
        """Return the scene in which a value far from `data_range` in every band is fill."""
        return replace(self, data_range=data_range)

    def get_block_dtype(self, band_indices: Iterable[int]) -> np.dtype:
        """Return the dtype of a block of `band_indices`."""
        dtypes = {self.source_bands[index].buffer_dtype for index in band_indices}
        return np.result_type(*dtypes, *["float32"] * bool(self.mapping and self.mapping.is_averaging))

    @contextmanager
    def open(
        self, band_indices: Sequence[int], band_reader: SourceBandReader | None = None
    ) -> Iterator[BlockReader]:
        """Open a reader of `band_indices`, in that order. A failed read raises `RsfeatureError`.

        Readers that are given one `band_reader`, of `source_grid`, share its open sources and its buffers.
        """
        bands = [self.source_bands[index] for index in band_indices]
        pixels = np.empty((len(bands), 0, 0), self.get_block_dtype(band_indices))
        mask_bands = {(mask.source_band.source, mask.source_band.index) for mask in self.masks}
        coded_planes = [plane for plane, band in enumerate(bands) if (band.source, band.index) in mask_bands]
        arguments = self.source_grid, self.source_bands, self.masks, band_indices, self.data_range
        with open_block_reader(*arguments, band_reader, self.skips_masked_blocks) as reader:
            yield self.wrap_reader(reader, replace(build_empty_block(bands), pixels=pixels), coded_planes)

    def wrap_reader(self, reader: BlockReader, empty: Block, coded_planes: Sequence[int]) -> BlockReader:
        """Convert a `reader` of `source_grid` to one of `grid`. See `GridMapping.read_block`."""
        if self.mapping:
            read_mapped = partial(self.mapping.read_block, reader, empty, coded_planes)
            reader = forward_prefetch(read_mapped, [reader], self.mapping.list_source_windows)
        if self.area is not None:
            region = self.area, (self.tile_shape, self.tile_origin)
            read_area = partial(read_area_block, reader, empty, *region)
            reader = forward_prefetch(read_area, [reader], partial(list_area_windows, *region))
        return reader

    def compute_fingerprint(self, version_tokens: Mapping[Source, object] | None = None) -> str:
        """Return a SHA-256 digest that changes with the files and with the options for reading them."""
        gcps = [(gcp.row, gcp.col, gcp.x, gcp.y) for gcp in self.grid.gcps]
        grid = self.grid.shape, self.grid.transform[:6], self.grid.crs and self.grid.crs.wkt, gcps
        region = self.source_grid.transform[:6], None if self.area is None else self.area.wkb_hex
        bands = [band.list_fingerprint_values() for band in self.source_bands]
        masks = [(mask.source_band.list_fingerprint_values(), mask.encoding.title) for mask in self.masks]
        version_tokens = version_tokens or read_version_tokens([self])
        content = json.dumps(
            [grid, region, bands, masks, [version_tokens[source] for source in self.sources]]
        )
        return hashlib.sha256(content.encode()).hexdigest()

    @property
    def sources(self) -> list[Source]:
        bands = *self.source_bands, *(mask.source_band for mask in self.masks)
        return list(dict.fromkeys(band.source for band in bands))


@dataclass(frozen=True)
class UnreadableScene:
    """A scene of a batch that could not be opened. The other scenes are still processed."""

    name: str
    error: str


def read_version_tokens(scenes: Iterable[Scene]) -> dict[Source, object]:
    """Read the version token of every source of `scenes`, concurrently if one is remote."""
    sources = list(dict.fromkeys(source for scene in scenes for source in scene.sources))
    has_url = any(is_remote(source.name) for source in sources)
    tokens = map_concurrently(lambda source: source.get_version_token(), sources, is_enabled=has_url)
    return dict(zip(sources, tokens, strict=True))
