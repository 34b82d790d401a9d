"""Write the encoded tiles of a scene: directly to its files, or through parts beside them."""

import contextlib
import struct
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rasterio.windows import Window

from rsfeature.io.writers.geotiff import GeoTiffWriter
from rsfeature.io.writers.output_spec import OutputSpec
from rsfeature.io.writers.tiff_tiles import EncodedTile, TileLayout
from rsfeature.prediction.block_plan import BlockPlan
from rsfeature.raster.grid import Grid
from rsfeature.storage.atomic import (
    build_temporary_path,
    remove_tree,
    translate_write_errors,
    write_atomically,
)
from rsfeature.storage.object_url import OutputPath

type WriteTileFunction = Callable[[int, EncodedTile], None]  # takes a file index and a tile of that file

_TILE_HEADER = struct.Struct("<3q")  # precedes each tile in a part: file index, tile index and byte count
_READ_BYTES = 8 * 2**20


@dataclass(frozen=True)
class SceneOutputSpec:
    """The output files of one scene. `paths` and `output_specs` are keyed by output name."""

    paths: dict[str, OutputPath]
    output_specs: dict[str, OutputSpec]
    grid: Grid
    plan: BlockPlan
    cog: bool

    def get_tile_layout(self, name: str) -> TileLayout:
        block_shape = self.plan.block_height, self.plan.block_width
        return TileLayout.from_block_shape(self.grid, self.output_specs[name], block_shape)

    def encode_tiles(
        self, window: Window, outputs: Mapping[str, np.ndarray]
    ) -> Iterator[tuple[int, EncodedTile]]:
        """Yield the encoded tiles of one block's `outputs`, each with the index of its file in `paths`."""
        for file_index, name in enumerate(self.paths):
            for tile in self.get_tile_layout(name).encode_tiles(window, outputs[name]):
                yield file_index, tile


class FileSink:
    """A sink for the threads of one process, which write directly to the temporary files."""

    def __init__(self, spec: SceneOutputSpec, thread_count: int = 1) -> None:
        self.cog, self.writers = spec.cog, []
        with contextlib.ExitStack() as stack:
            for name, path in spec.paths.items():
                layout = spec.get_tile_layout(name)
                writer = GeoTiffWriter(path, spec.grid, spec.output_specs[name], layout, thread_count)
                self.writers.append(writer)
                stack.callback(writer.discard)
            self.close = stack.pop_all().close

    def write_tile(self, file_index: int, tile: EncodedTile) -> None:
        self.writers[file_index].write_tile(tile)

    def open_part(self, blocks: range) -> contextlib.AbstractContextManager[WriteTileFunction]:
        return contextlib.nullcontext(self.write_tile)

    def commit(self, tags: dict[str, str]) -> None:
        for writer in self.writers:
            writer.commit(tags, self.cog)


class PartsSink:
    """A sink for the workers of a cluster.

    Only one process may write a GeoTIFF, so each of `block_ranges` goes to a part file. `commit` joins them.
    """

    def __init__(self, spec: SceneOutputSpec, block_ranges: list[range]) -> None:
        self.spec, self.block_ranges = spec, block_ranges
        self.directory = build_temporary_path(next(iter(spec.paths.values())))
        if isinstance(self.directory, Path):
            with translate_write_errors(self.directory):
                self.directory.mkdir()

    @contextlib.contextmanager
    def open_part(self, blocks: range) -> Iterator[WriteTileFunction]:
        if isinstance(self.directory, Path):
            with translate_write_errors(self.directory):
                self.directory.stat()  # a task that continues after `close` must not recreate the directory
        with write_atomically(self.directory / str(blocks.start)) as path, path.open("wb") as part:

            def write_tile(file_index: int, tile: EncodedTile) -> None:
                tile_index, content = tile
                part.writelines([_TILE_HEADER.pack(file_index, tile_index, len(content)), content])

            yield write_tile

    def commit(self, tags: dict[str, str]) -> None:
        with contextlib.closing(FileSink(self.spec)) as sink, translate_write_errors(self.directory):
            for blocks in self.block_ranges:
                with (self.directory / str(blocks.start)).open("rb", _READ_BYTES) as part:
                    while header := part.read(_TILE_HEADER.size):
                        file_index, tile_index, byte_count = _TILE_HEADER.unpack(header)
                        sink.write_tile(file_index, (tile_index, part.read(byte_count)))
            sink.commit(tags)

    def close(self) -> None:
        remove_tree(self.directory)
