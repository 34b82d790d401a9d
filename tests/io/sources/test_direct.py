"""The direct readers must equal GDAL on every layout that they accept, and raise on a damaged file."""

import os
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import rasterio
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio.windows import Window

from rsfeature import RsfeatureError
from rsfeature.io.sources.direct import compressed, decoding, file_reader, tile_cache, uncompressed
from rsfeature.io.sources.direct.layout import read_tiff_layout
from rsfeature.io.sources.gdal_metadata import read_raster_metadata
from rsfeature.prediction.block_plan import BlockPlan
from tests.helpers import make_three_class_scene, write_raster
from tests.scenes import find_single_scene, read_block

DTYPES = [f"{kind}int{bits}" for kind in ("", "u") for bits in (8, 16, 32, 64)] + ["float32", "float64"]
CODECS = "deflate", "lzw", "zstd"
PIXELS = make_three_class_scene(300, 400)[0]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("layouts")


def read_layout(path):
    content = path.read_bytes()
    return read_tiff_layout(lambda offset, size: content[offset : offset + size], len(content))


def get_source(path):
    return read_raster_metadata(str(path)).source_bands[0].source


@st.composite
def generate_pixels(draw):
    """Draw (band, y, x) pixels that use all the bits of their dtype."""
    shape = draw(st.tuples(st.sampled_from([1, 2, 3, 5, 9]), st.integers(1, 70), st.integers(2, 70)))
    dtype, rng = np.dtype(draw(st.sampled_from(DTYPES))), np.random.default_rng(0)
    if dtype.kind == "f":
        return rng.normal(size=shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def assert_reads_equal_gdal(data, path):
    """Compare a few reads by one reader with GDAL's, with limits that small files reach."""
    limits = [
        (file_reader, "_MIN_LOCAL_TILE_SIZE", [0]),
        (compressed, "_MIN_DECODED_SIZE", [0, 2**10, 2**17]),
        (compressed, "_MAX_SMALL_STRIP_SIZE", [0, 2**22]),
        (decoding, "MAX_STORED_SIZE", [2**27, 0]),
        (decoding, "_STREAM_STEP", [200]),
        (uncompressed, "_MAX_PART_SIZE", [2**21, 2**9]),
        (uncompressed, "_MIN_SKIPPED_SIZE", [2**14, 1]),
    ]
    with (
        pytest.MonkeyPatch.context() as patch,
        rasterio.open(path) as dataset,
        get_source(path).open() as read,
    ):
        for module, name, values in limits:
            patch.setattr(module, name, data.draw(st.sampled_from(values), label=name))
        edges = [
            st.lists(st.integers(0, size), min_size=2, max_size=2, unique=True) for size in dataset.shape
        ]
        windows = [Window.from_slices(*(sorted(data.draw(axis)) for axis in edges)) for _ in range(3)]
        for window in data.draw(st.permutations([Window(0, 0, dataset.width, dataset.height), *windows])):
            all_bands = list(range(dataset.count))
            bands = data.draw(
                st.just(all_bands) | st.lists(st.sampled_from(all_bands), min_size=1, max_size=6)
            )
            dtype = data.draw(st.sampled_from([dataset.dtypes[0], "float64"]))
            expected = dataset.read([band + 1 for band in bands], window=window).astype(dtype)
            np.testing.assert_array_equal(read(bands, window, np.ones_like(expected)), expected)


@settings(max_examples=150)
@given(st.data(), generate_pixels())
def test_tiff_written_by_gdal_is_read_as_by_gdal(directory, data, pixels):
    sides = st.sampled_from([16, 32, 64])
    tiles = st.fixed_dictionaries({"tiled": st.just(True), "blockxsize": sides, "blockysize": sides})
    choices = {
        "compress": ["none", *CODECS],
        "interleave": ["band", "pixel"],
        "endianness": ["little", "big"],
        "bigtiff": ["no", "yes"],
        "nodata": [None, 7],
    }
    profile = data.draw(
        st.fixed_dictionaries({name: st.sampled_from(item) for name, item in choices.items()})
    )
    profile |= data.draw(tiles | st.fixed_dictionaries({"blockysize": st.integers(1, 80)}))
    if profile["compress"] != "none":
        profile["predictor"] = data.draw(st.integers(1, 3 if pixels.dtype.kind == "f" else 2))
        profile["sparse_ok"] = data.draw(st.booleans())
        pixels[:, : 35 * profile["sparse_ok"]] = profile["nodata"] or 0
    path = write_raster(directory / "gdal.tif", pixels, photometric="minisblack", **profile)
    assert read_layout(path)
    assert_reads_equal_gdal(data, path)


@settings(max_examples=80)
@given(st.data(), generate_pixels(), st.booleans(), st.booleans())
def test_tiff_written_by_tifffile_is_read_as_by_gdal(directory, data, pixels, is_interleaved, has_predictor):
    compression = data.draw(st.sampled_from([None, 32946, *CODECS]))
    pixels = pixels.astype("float16") if pixels.dtype == "float32" else pixels
    tifffile.imwrite(
        path := directory / "tifffile.tif",
        pixels[0] if len(pixels) == 1 else np.moveaxis(pixels, 0, -1) if is_interleaved else pixels,
        photometric=data.draw(st.sampled_from(["minisblack", "miniswhite"])),
        planarconfig=None if len(pixels) == 1 else "contig" if is_interleaved else "separate",
        byteorder=data.draw(st.sampled_from("<>")),
        compression=compression,
        predictor=bool(compression) and has_predictor and pixels.dtype.name not in ("int64", "uint64"),
        **data.draw(st.sampled_from([{}, {"rowsperstrip": 3}, {"tile": (16, 48)}])),
    )
    assert read_layout(path)
    assert_reads_equal_gdal(data, path)


@settings(max_examples=60)
@given(
    st.data(), generate_pixels(), st.sampled_from(["bsq", "bil", "bip"]), st.integers(0, 1), st.integers(0, 9)
)
def test_envi_is_read_as_by_gdal(directory, data, pixels, interleave, byte_order, header_size):
    pixels = pixels.view("uint8") if pixels.dtype == "int8" else pixels
    path = write_raster(directory / "envi.dat", pixels, driver="ENVI", interleave=interleave)
    (directory / "envi.dat.aux.xml").unlink(missing_ok=True)
    values = np.fromfile(path, pixels.dtype)
    path.write_bytes(bytes(header_size) + (values.byteswap() if byte_order else values).tobytes())
    header = path.with_suffix(".hdr").read_text().replace("byte order = 0", f"byte order = {byte_order}")
    path.with_suffix(".hdr").write_text(header.replace("header offset = 0", f"header offset = {header_size}"))
    assert get_source(path).layout
    assert_reads_equal_gdal(data, path)


@settings(max_examples=10)
@given(st.data())
def test_jpeg2000_is_read_as_by_gdal(directory, data):
    profile = {"driver": "JP2OpenJPEG", "blockxsize": 64, "blockysize": 64}
    assert_reads_equal_gdal(data, write_raster(directory / "band.jp2", PIXELS[0, :150, :200], **profile))


@pytest.mark.parametrize(
    ("dtype", "profile"),
    [
        ("uint16", {"nbits": 12}),
        ("uint8", {"nbits": 1}),
        ("uint8", {"photometric": "cmyk"}),
        ("uint8", {"compress": "packbits"}),
        ("uint16", {"compress": "lerc_deflate"}),
        ("uint16", {"sparse_ok": True}),
    ],
    ids=str,
)
def test_other_tiff_is_left_to_gdal(tmp_path, dtype, profile):
    pixels = (PIXELS % 2 * (np.arange(300) > 100)[:, None]).astype(dtype)
    path = write_raster(tmp_path / "scene.tif", pixels, **profile)
    assert not read_layout(path)
    with rasterio.open(path) as dataset, get_source(path).open() as read:
        expected = dataset.read()
        np.testing.assert_array_equal(
            read(range(4), Window(0, 0, 400, 300), np.ones_like(expected)), expected
        )


@settings(max_examples=100)
@given(st.sampled_from(["none", *CODECS]), st.booleans(), st.booleans(), st.data())
def test_damaged_file_is_an_error_or_equals_gdal(directory, codec, is_tiled, is_streamed, data):
    """One byte changes, mostly in the header. LZW and ZSTD have no checksum, so that may go unnoticed."""
    profile = {"compress": codec, "tiled": is_tiled, "blockxsize": 48, "blockysize": 48}
    path = write_raster(directory / "damaged.tif", PIXELS[:, :90, :90], **profile)
    source, content = get_source(path), bytearray(path.read_bytes())
    content[data.draw(st.integers(0, 300) | st.integers(0, len(content) - 1))] ^= data.draw(
        st.integers(1, 255)
    )
    path.write_bytes(content)
    window = Window(0, 0, 90, 90)
    try:
        with pytest.MonkeyPatch.context() as patch, get_source(path).open() as read:
            patch.setattr(decoding, "MAX_STORED_SIZE", 0 if is_streamed else 2**27)
            bands = read_raster_metadata(str(path)).source_bands
            if len(bands) != 4 or bands[0].source.grid.shape != source.grid.shape:
                return
            pixels = read(range(4), window, np.ones((4, 90, 90), bands[0].dtype))
    except RsfeatureError:
        return
    with rasterio.open(path) as dataset:
        np.testing.assert_array_equal(pixels, dataset.read())


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("damage", ["truncated file", "truncated tile", "zeroed tile"])
@pytest.mark.parametrize("max_stored_size", [0, 2**27])
def test_incomplete_tile_is_an_error(tmp_path, monkeypatch, codec, damage, max_stored_size):
    monkeypatch.setattr(decoding, "MAX_STORED_SIZE", max_stored_size)
    path = write_raster(tmp_path / "scene.tif", PIXELS, compress=codec, tiled=True)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        page = tiff.pages.first
        if damage == "truncated tile":
            page.tags["TileByteCounts"].overwrite([size // 2 for size in page.databytecounts])
        elif damage == "zeroed tile":
            tiff.filehandle.seek(page.dataoffsets[1])
            tiff.filehandle.write(bytes(page.databytecounts[1]))
        else:
            os.truncate(path, path.stat().st_size - 1)
    with pytest.raises(RsfeatureError, match=r"scene\.tif: .*(corrupt|failed)"):
        read_block(find_single_scene(path))


def test_file_that_changes_between_reads_is_an_error(tmp_path):
    scene = find_single_scene(path := write_raster(tmp_path / "scene.tif", PIXELS))
    with scene.open([0]) as reader:
        reader(Window(0, 0, 9, 9))
        os.utime(path, ns=(0, 0))
        with pytest.raises(RsfeatureError, match="changed while"):
            reader(Window(0, 200, 9, 9))


def test_cached_tiles_of_a_replaced_file_are_not_used(tmp_path):
    scene = find_single_scene(path := write_raster(tmp_path / "scene.tif", PIXELS, compress="lzw"))
    read_block(scene, window=Window(1, 1, 9, 9))
    os.utime(write_raster(path, PIXELS + 1, compress="lzw"), ns=(0, 0))
    np.testing.assert_array_equal(
        read_block(scene, window=Window(1, 1, 9, 9)).pixels, PIXELS[:, 1:10, 1:10] + 1
    )


@pytest.fixture
def decoded_tiles(monkeypatch):
    """Weak references to the memory of every tile that is decoded."""
    references = []

    def decode_tiles(*arguments):
        references.append(weakref.ref(arguments[-1]))
        decoding.decode_tiles(*arguments)

    monkeypatch.setattr(compressed, "decode_tiles", decode_tiles)
    return references


def test_large_strips_are_decoded_once_and_freed_by_the_next_scene(tmp_path, monkeypatch, decoded_tiles):
    monkeypatch.setattr(compressed, "_MAX_SMALL_STRIP_SIZE", 0)
    profile = {"compress": "deflate", "blockysize": 300, "interleave": "band"}
    scenes = [
        find_single_scene(write_raster(tmp_path / name, PIXELS, **profile)) for name in ("a.tif", "b.tif")
    ]
    for scene in scenes:
        with ThreadPoolExecutor(3) as pool:
            windows = [Window(0, top, 400, 10) for top in range(0, 300, 10)]
            blocks = list(pool.map(read_block, [scene] * 30, [None] * 30, windows))
        np.testing.assert_array_equal(np.hstack([block.pixels for block in blocks]), PIXELS)
    assert [reference() is not None for reference in decoded_tiles] == [False] * 4 + [True] * 4
    del scene, scenes
    assert not any(reference() is not None for reference in decoded_tiles)


def test_cache_evicts_finished_tiles_first(tmp_path, monkeypatch, decoded_tiles):
    """With room for one row of tiles and no more, windows of a quarter of a tile decode each tile once."""
    monkeypatch.setattr(tile_cache, "_small_tiles", tile_cache._EvictionQueue(4 * 128 * 128 * 2))
    pixels = np.tile(PIXELS[0], (2, 2))[:384, :512]
    profile = {"compress": "zstd", "tiled": True, "blockxsize": 128, "blockysize": 128}
    with find_single_scene(write_raster(tmp_path / "scene.tif", pixels, **profile)).open([0]) as reader:
        for y, x in np.ndindex(6, 8):
            window = Window(x * 64, y * 64, 64, 64)
            np.testing.assert_array_equal(reader(window).pixels[0], pixels[window.toslices()])
        assert len(decoded_tiles) == 12
        assert sum(reference() is not None for reference in decoded_tiles) == 4


@pytest.mark.parametrize(("kept_tile_count", "decode_count"), [(4, 16), (3, 28), (0, 64)])
def test_reader_keeps_the_tiles_that_its_blocks_subdivide(
    tmp_path, monkeypatch, decoded_tiles, kept_tile_count, decode_count
):
    monkeypatch.setattr(tile_cache, "_small_tiles", tile_cache._EvictionQueue(0))
    monkeypatch.setattr(tile_cache, "KEPT_BYTES", kept_tile_count * 128 * 128 * 2)
    profile = {"compress": "zstd", "tiled": True, "blockxsize": 128, "blockysize": 128, "interleave": "band"}
    scene = find_single_scene(write_raster(tmp_path / "scene.tif", PIXELS[:, :256, :256], **profile))
    plan = BlockPlan.from_scene(scene, 4, block_size=64)
    with scene.open(range(4)) as reader:
        for window in map(plan.get_window, range(len(plan))):
            np.testing.assert_array_equal(reader(window).pixels, PIXELS[:, *window.toslices()])
    assert len(decoded_tiles) == decode_count


@pytest.mark.parametrize("codec", ["deflate", "packbits"])
def test_stack_may_have_more_files_than_a_process_may_open(tmp_path, codec):
    for index in range(100):
        write_raster(tmp_path / f"date{index:03}.tif", PIXELS[:2, :8, :8] + index, compress=codec)
    script = f"""
import resource
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
from tests.scenes import find_single_scene, read_block
print(read_block(find_single_scene({str(tmp_path)!r}, stack=True)).pixels[::2, 0, 0].tolist())
"""
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert output.strip() == str((PIXELS[0, 0, 0] + np.arange(100)).tolist())
