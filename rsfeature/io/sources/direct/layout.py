"""Where and how a TIFF or ENVI file stores its pixels. Files that GDAL would convert have no layout."""

import math
import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

type ByteRange = tuple[int, int]  # offset and size


class Compression(IntEnum):
    NONE = 1
    LZW = 5
    DEFLATE = 8
    ZSTD = 50000


class _Tag(IntEnum):
    WIDTH, HEIGHT, BITS_PER_SAMPLE, COMPRESSION, PHOTOMETRIC, FILL_ORDER = 256, 257, 258, 259, 262, 266
    STRIP_OFFSETS, SAMPLES_PER_PIXEL, ROWS_PER_STRIP, STRIP_SIZES, PLANAR = 273, 277, 278, 279, 284
    PREDICTOR, TILE_WIDTH, TILE_HEIGHT, TILE_OFFSETS, TILE_SIZES = 317, 322, 323, 324, 325
    SAMPLE_FORMAT, DEPTH = 339, 32997


# By signature: the byte order, and the struct formats of a directory's entry count and of an offset.
_TIFF_FORMATS = {
    b"II*\0": ("<", "H", "I"),
    b"MM\0*": (">", "H", "I"),
    b"II+\0": ("<", "Q", "Q"),
    b"MM\0+": (">", "Q", "Q"),
}
_FIELD_FORMATS = {1: "B", 3: "H", 4: "I", 16: "Q"}
_DTYPE_KINDS = {1: "u", 2: "i", 3: "f"}
_OLD_DEFLATE = 32946
_MAX_PLAIN_PHOTOMETRIC = 3  # grey, RGB or a palette. GDAL converts CMYK, YCbCr and Lab to RGB


@dataclass(frozen=True, eq=False)
class StorageLayout:
    """A raster as planes of tiles. A strip is a tile as wide as the raster."""

    shape: tuple[int, int]
    tile_shape: tuple[int, int]
    dtype: np.dtype  # in the byte order of the file
    sample_count: int  # the bands in one plane: all of them, or one
    offsets: np.ndarray  # (plane, tile row, tile column)
    sizes: np.ndarray  # in bytes; 0 for a tile that a sparse file omits
    compression: Compression = Compression.NONE
    predictor: int = 1
    is_line_interleaved: bool = False  # a row is (sample, x), and not (x, sample)

    @property
    def is_striped(self) -> bool:
        return self.tile_shape[1] == self.shape[1]

    @property
    def row_size(self) -> int:
        """The bytes in one row of a decoded tile."""
        return self.tile_shape[1] * self.sample_count * self.dtype.itemsize


def read_tiff_layout(read_bytes: Callable[[int, int], bytes], file_size: int) -> StorageLayout | None:
    """Return the layout of the first image of a TIFF, or None for any file that is left to GDAL.

    `read_bytes` takes an offset and a size. tifffile would take as long as decoding a small tile.
    """

    def read_checked(offset: int, size: int) -> bytes:
        if offset + size > file_size:
            raise ValueError(f"{size} bytes at offset {offset} are beyond the end of the file")
        return read_bytes(offset, size)

    try:
        layout = _build_tiff_layout(_read_tags(read_checked))
    except ValueError, TypeError, LookupError, ZeroDivisionError:  # other formats, and malformed headers
        return None
    return layout if layout and _has_valid_sizes(layout, file_size) else None


def _read_tags(read_bytes: Callable[[int, int], bytes]) -> dict[int, np.ndarray]:
    """Read the values of each `_Tag` in the first image file directory."""
    header = read_bytes(0, 16)
    order, count_format, offset_format = _TIFF_FORMATS[header[:4]]
    count_size, offset_size = struct.calcsize(count_format), struct.calcsize(offset_format)
    (start,) = struct.unpack_from(order + offset_format, header, offset_size)
    (entry_count,) = struct.unpack(order + count_format, read_bytes(start, count_size))
    entry = struct.Struct(f"{order}HH{offset_format}{offset_size}s")
    tags = {}
    for tag, field_type, count, content in entry.iter_unpack(
        read_bytes(start + count_size, entry_count * entry.size)
    ):
        if tag in _Tag and tag not in tags:
            dtype = np.dtype(order + _FIELD_FORMATS[field_type])
            if count * dtype.itemsize > offset_size:
                content = read_bytes(struct.unpack(order + offset_format, content)[0], count * dtype.itemsize)
            tags[tag] = np.frombuffer(content, dtype, count)
    return tags


def _build_tiff_layout(tags: dict[int, np.ndarray]) -> StorageLayout | None:
    def get_value(tag: _Tag, default: int = 1) -> int:
        (value,) = set(tags[tag].tolist()) if tag in tags else (default,)
        return value

    byte_count, odd_bit_count = divmod(get_value(_Tag.BITS_PER_SAMPLE), 8)
    is_converted = odd_bit_count or get_value(_Tag.PHOTOMETRIC) > _MAX_PLAIN_PHOTOMETRIC
    if is_converted or get_value(_Tag.FILL_ORDER) != 1 or get_value(_Tag.DEPTH) != 1:
        return None
    byte_order = tags[_Tag.BITS_PER_SAMPLE].dtype.str[0]
    dtype = np.dtype(f"{byte_order}{_DTYPE_KINDS[get_value(_Tag.SAMPLE_FORMAT)]}{byte_count}")
    code = get_value(_Tag.COMPRESSION)
    compression = Compression.DEFLATE if code == _OLD_DEFLATE else Compression(code)
    predictor = 1 if compression == Compression.NONE else get_value(_Tag.PREDICTOR)
    if predictor not in ((1, 2, 3) if dtype.kind == "f" else (1, 2)):
        return None

    height, width, band_count = map(get_value, (_Tag.HEIGHT, _Tag.WIDTH, _Tag.SAMPLES_PER_PIXEL))
    sample_count = {1: band_count, 2: 1}[get_value(_Tag.PLANAR)]
    if _Tag.TILE_WIDTH in tags:
        rows, columns = get_value(_Tag.TILE_HEIGHT, 0), get_value(_Tag.TILE_WIDTH)
        offsets, sizes = tags[_Tag.TILE_OFFSETS], tags[_Tag.TILE_SIZES]
    else:
        # A writer may pad the only strip of a small raster, or declare 2³² − 1 rows for it.
        rows, columns = min(get_value(_Tag.ROWS_PER_STRIP, height), max(height, 2**16 // width)), width
        offsets, sizes = tags[_Tag.STRIP_OFFSETS], tags[_Tag.STRIP_SIZES]
    table_shape = band_count // sample_count, math.ceil(height / rows), math.ceil(width / columns)
    offsets, sizes = offsets.reshape(table_shape), sizes.reshape(table_shape)
    return StorageLayout(
        (height, width), (rows, columns), dtype, sample_count, offsets, sizes, compression, predictor
    )


def _has_valid_sizes(layout: StorageLayout, file_size: int) -> bool:
    """Return whether all tiles lie in the file, with usable sizes. libtiff repairs some that are not."""
    is_truncated = (layout.offsets.astype(float) + layout.sizes).max(initial=0) > file_size
    if is_truncated or not np.array_equal(layout.offsets == 0, layout.sizes == 0):
        return False
    if layout.compression != Compression.NONE:
        return True
    height, rows = layout.shape[0], layout.tile_shape[0]
    row_counts = np.minimum(height - np.arange(0, height, rows), rows)
    return bool((layout.sizes >= row_counts[:, None] * layout.row_size).all())


def build_envi_layout(
    header: Mapping[str, str], shape: tuple[int, int], band_count: int, dtype: str
) -> StorageLayout | None:
    """Return the layout of an ENVI file from its `header`, or None if it has anything but plain rows."""
    interleave = header.get("interleave", "bsq")[:3].lower()
    byte_order, header_size = header.get("byte_order", "0"), header.get("header_offset", "0")
    is_plain = header.get("file_compression", "0") == "0" and "major_frame_offsets" not in header
    if not (is_plain and interleave in ("bsq", "bil", "bip") and (byte_order + header_size).isdecimal()):
        return None
    stored_dtype = np.dtype(dtype).newbyteorder(">" if int(byte_order) else "<")
    sample_count = 1 if interleave == "bsq" else band_count
    plane_size = math.prod(shape) * sample_count * stored_dtype.itemsize
    offsets = int(header_size) + plane_size * np.arange(band_count // sample_count).reshape(-1, 1, 1)
    sizes = np.full_like(offsets, plane_size)
    return StorageLayout(
        shape, shape, stored_dtype, sample_count, offsets, sizes, is_line_interleaved=interleave == "bil"
    )
