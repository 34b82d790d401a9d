"""Detect the local files that GDAL would misread: truncated ones, and formats that need conversion.

Several drivers return zeros or arbitrary values past the end of a file, without an error. The size of such
files is compared with the size that their own structures declare.
"""

import math
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np
from rasterio.io import DatasetReader

from rsfeature.errors import RsfeatureError

# By the first bytes of a file: its format, and how to convert it.
_UNSUPPORTED_FORMATS = {
    b"\x0e\x03\x13\x01": (
        "an HDF4 file, which this build of GDAL cannot read",
        "Convert each subdataset to GeoTIFF with `gdal_translate -sds` from a build that can, such as "
        "conda-forge's libgdal-hdf4",
    ),
    b"MATLAB": (
        "a MATLAB file, which declares no order of axes",
        "Convert it to GeoTIFF with MATLAB's `geotiffwrite`, or in Python load it with `scipy.io.loadmat` "
        "and pass the array, transposed to (band, y, x)",
    ),
}
_PCIDSK_SECTOR_SIZE = 512

# The bytes of one tiled band of a PCIDSK file: their count, the block size, and each (segment, block index).
type _TileLayer = tuple[int, int, Iterable[tuple[int, ...]]]


class TruncatedFileError(RsfeatureError):
    """A file is shorter than its header declares."""


def _read_signature(path: str) -> bytes:
    """Read the first bytes of `path`, or none if it is not a readable local file."""
    try:
        with Path(path).open("rb") as file:
            return file.read(8)
    except OSError:
        return b""


def raise_if_unsupported_format(path: str) -> None:
    """Raise an error that names the format of `path` and a conversion, if it is HDF4 or MATLAB."""
    for signature, (description, remedy) in _UNSUPPORTED_FORMATS.items():
        if _read_signature(path).startswith(signature):
            raise RsfeatureError(f"{path} is {description}. {remedy}.") from None


def validate_file_size(path: str, min_size: int) -> None:
    """Raise if `path` has fewer than `min_size` bytes."""
    if (size := Path(path).stat().st_size if Path(path).exists() else 0) < min_size:
        raise TruncatedFileError(f"{path} is truncated: {size:,} of {min_size:,} bytes. Download it again.")


def validate_dataset_size(dataset: DatasetReader, path: str) -> None:
    """Raise if `dataset` is a local ERDAS or PCIDSK raster, and one of its files is truncated."""
    list_extents = {"HFA": _list_erdas_extents, "PCIDSK": _list_pcidsk_extents}.get(dataset.driver)
    if list_extents and Path(path).is_file():
        with Path(path).open("rb") as file:
            min_sizes = dict(sorted(list_extents(dataset, file)))  # the largest for each file
        for file_path, min_size in min_sizes.items():
            validate_file_size(file_path, min_size)


def _read_bytes(file: BinaryIO, offset: int, size: int) -> bytes:
    validate_file_size(file.name, offset + size)
    file.seek(offset)
    return file.read(size)


def _unpack_at(file: BinaryIO, offset: int, layout: str) -> tuple:
    return struct.unpack(layout, _read_bytes(file, offset, struct.calcsize(layout)))


def _list_erdas_extents(dataset: DatasetReader, file: BinaryIO) -> Iterator[tuple[str, int]]:
    """Walk the tree of nodes, and yield each file with the end of the blocks that a node locates in it."""
    (header_offset,) = _unpack_at(file, 16, "<I")
    pending, visited = {_unpack_at(file, header_offset + 8, "<I")[0]}, {0}
    while pending:
        visited.add(offset := pending.pop())
        sibling, _, _, child, data, _, _, node_type = _unpack_at(file, offset, "<6I64s32s")
        pending |= {sibling, child} - visited
        if node_type.startswith(b"Edms_State\0"):
            (count,) = _unpack_at(file, data + 14, "<I")
            blocks = struct.iter_unpack("<2xIIH2x", _read_bytes(file, data + 22, 14 * count))
            yield file.name, max((start + size for start, size, is_valid in blocks if is_valid), default=0)
        elif node_type.startswith(b"ImgExternalRaster\0"):  # the pixels are in a spill file
            (name_length,) = _unpack_at(file, data, "<I")
            (start,) = _unpack_at(file, data + 16 + name_length, "<Q")
            sides = zip(dataset.shape, dataset.block_shapes[0], strict=True)
            pixel_count = math.prod(math.ceil(side / block) * block for side, block in sides)
            bit_count = dataset.get_tag_item("NBITS", "IMAGE_STRUCTURE", bidx=1)
            value_size = int(bit_count) / 8 if bit_count else np.dtype(dataset.dtypes[0]).itemsize
            for path in (path for path in dataset.files if path.lower().endswith(".ige")):
                yield path, start + int(dataset.count * pixel_count * value_size)


def _list_pcidsk_extents(dataset: DatasetReader, file: BinaryIO) -> Iterator[tuple[str, int]]:
    """Yield each file with the end of its pixels. Their segment is allocated beyond the last tile."""
    header = _read_bytes(file, 0, _PCIDSK_SECTOR_SIZE)

    def parse_offset(text: bytes) -> int:
        return (int(text) - 1) * _PCIDSK_SECTOR_SIZE

    table = _read_bytes(file, parse_offset(header[440:456]), int(header[456:464]) * _PCIDSK_SECTOR_SIZE)
    segments = [table[start : start + 32] for start in range(0, len(table), 32)]
    # The content of an active segment follows its header of two sectors.
    starts = {
        number: parse_offset(segment[12:23]) + 2 * _PCIDSK_SECTOR_SIZE
        for number, segment in enumerate(segments, 1)
        if segment[:1] in b"AL"
    }
    readers = {b"TileDir": _list_binary_tile_layers, b"SysBMDir": _list_text_tile_layers}
    names = {number: segments[number - 1][4:12].strip() for number in starts}
    layers = [
        layer
        for number, name in names.items()
        if name in readers
        for layer in readers[name](file, starts[number])
    ]
    for layer_size, block_size, blocks in layers:
        for (segment, index), remaining in zip(blocks, range(layer_size, 0, -block_size), strict=False):
            yield file.name, starts.get(segment, 0) + index * block_size + min(remaining, block_size)
    if not layers:
        yield file.name, int(header[16:32]) * _PCIDSK_SECTOR_SIZE
    band_size = dataset.height * dataset.width * min(np.dtype(dtype).itemsize for dtype in dataset.dtypes)
    yield from ((path, band_size) for path in dataset.files if Path(path).suffix[1:].isdigit())


def _list_binary_tile_layers(file: BinaryIO, offset: int) -> Iterator[_TileLayer]:
    order = ">" if _read_bytes(file, offset + 509, 1) == b"B" else "<"
    layer_count, block_size = _unpack_at(file, offset + 10, f"{order}II")
    layers = struct.iter_unpack(f"{order}HIIQ", _read_bytes(file, offset + 512, 18 * layer_count))
    # Each layer has a further record of 38 bytes, and the free blocks have one of 18.
    block_table = offset + 512 + (18 + 38) * layer_count + 18
    for _, first_block, block_count, layer_size in layers:
        blocks = _read_bytes(file, block_table + 6 * first_block, 6 * block_count)
        yield layer_size, block_size, struct.iter_unpack(f"{order}HI", blocks)


def _list_text_tile_layers(file: BinaryIO, offset: int) -> Iterator[_TileLayer]:
    layer_count, block_count = map(int, _unpack_at(file, offset + 10, "8s8s"))
    blocks = list(struct.iter_unpack("4s8s8x8s", _read_bytes(file, offset + 512, 28 * block_count)))

    def follow_links(position: int) -> Iterator[tuple[int, int]]:
        while 0 <= position < block_count:
            segment, index, position = map(int, blocks[position])
            yield segment, index

    layers = _read_bytes(file, offset + 512 + 28 * block_count, 24 * layer_count)
    for first_block, layer_size in struct.iter_unpack("4x8s12s", layers):
        yield int(layer_size), 8192, follow_links(int(first_block))
