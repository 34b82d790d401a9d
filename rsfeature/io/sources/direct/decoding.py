"""Decode the stored bytes of consecutive strips, or of one tile."""

import zlib
from collections.abc import Sequence
lazy from compression import zstd

import numpy as np
lazy import imagecodecs

from rsfeature.io.sources.direct.layout import ByteRange, Compression, StorageLayout
from rsfeature.io.sources.direct.local_file import RangeFile
lazy from rsfeature.kernels.differencing import undo_differencing

# A larger tile is streamed, at half the speed, so that its stored and decoded bytes are not both in memory.
MAX_STORED_SIZE = 128 * 2**20
_STREAM_STEP = 8 * 2**20
_DECODER_NAMES = {
    Compression.LZW: "lzw_decode",
    Compression.DEFLATE: "deflate_decode",
    Compression.ZSTD: "zstd_decode",
}


def decode_tiles(
    file: RangeFile, layout: StorageLayout, ranges: Sequence[ByteRange], row_count: int, out: np.ndarray
) -> None:
    """Decode the tiles at `ranges`, one below the other, into the (y, x, sample) array `out`.

    `out` has room for whole tiles, but only `row_count` rows are needed. Omitted tiles stay undefined.
    """
    content, tile_size = out.reshape(-1).view(np.uint8), layout.tile_shape[0] * layout.row_size
    needed_size, stored_size = row_count * layout.row_size, sum(size for _, size in ranges)
    try:
        if stored_size > MAX_STORED_SIZE and len(ranges) == 1 and layout.compression != Compression.LZW:
            _validate_size(_stream_tile(file, layout.compression, ranges[0], content), needed_size)
        else:
            decode, stored = (
                getattr(imagecodecs, _DECODER_NAMES[layout.compression]),
                np.empty(stored_size, "u1"),
            )
            file.read_ranges(ranges, stored)
            for start, (_, size) in zip(range(0, needed_size, tile_size), ranges, strict=True):
                if size:
                    decoded = decode(stored[:size], out=content[start : start + tile_size])
                    _validate_size(len(decoded), min(tile_size, needed_size - start))
                    stored = stored[size:]
    except (RuntimeError, ValueError, zlib.error, zstd.ZstdError) as error:
        name = layout.compression.name
        raise OSError(f"the {name} data at offset {ranges[0][0]:,} is corrupt ({error})") from None
    _undo_predictor(out[:row_count], layout)


def _validate_size(decoded_size: int, needed_size: int) -> None:
    if decoded_size < needed_size:
        raise ValueError(f"it decodes to {decoded_size:,} of {needed_size:,} bytes")


def _stream_tile(file: RangeFile, compression: Compression, byte_range: ByteRange, out: np.ndarray) -> int:
    """Decompress `byte_range` into the bytes `out`, in small steps. Return the decoded size."""
    decompressor = zlib.decompressobj() if compression == Compression.DEFLATE else zstd.ZstdDecompressor()
    decoded_size, stop = 0, sum(byte_range)
    for offset in range(byte_range[0], stop, _STREAM_STEP):
        stored = np.empty(min(_STREAM_STEP, stop - offset), np.uint8)
        file.read_ranges([(offset, len(stored))], stored)
        pending: bytes | memoryview = stored.data
        while not decompressor.eof and (decoded := decompressor.decompress(pending, _STREAM_STEP)):
            out[decoded_size : decoded_size + len(decoded)] = np.frombuffer(decoded, np.uint8)
            decoded_size += len(decoded)
            pending = getattr(decompressor, "unconsumed_tail", b"")  # ZSTD buffers its own
    if not decompressor.eof:
        raise ValueError("the stream has no end")
    return decoded_size


def _undo_predictor(pixels: np.ndarray, layout: StorageLayout) -> None:
    """Convert the decompressed `pixels` to native values, in place."""
    if layout.predictor == 3:  # it orders the bytes by significance, whatever the byte order of the file
        pixels[...] = imagecodecs.floatpred_decode(pixels, axis=1)
        return
    if not layout.dtype.isnative:
        pixels.byteswap(inplace=True)
    if layout.predictor == 2:
        undo_differencing(pixels)
