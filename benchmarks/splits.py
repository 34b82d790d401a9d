"""Real labelled data, split so that training and test share no field, tile or block."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyogrio
import rasterio
import shapely
from rasterio.features import rasterize
from rasterio.merge import merge
from scipy import ndimage

MIN_CLASS_PIXELS = 20  # A class needs this many in both halves.
MAX_TEST_PIXELS = 3000  # of one class


@dataclass(frozen=True)
class Split:
    """A (band, y, x) cube and (y, x) labels, 0 where unlabelled. A table is a cube of one row."""

    cube: np.ndarray
    training_labels: np.ndarray
    test_labels: np.ndarray
    groups: np.ndarray | None = None  # of a table's rows

    @property
    def is_table(self):
        return self.cube.shape[1] == 1


def read_bands(*paths):
    """Concatenate the bands of `paths` as float32, with NaN for missing values."""
    arrays = [rasterio.open(path).read(masked=True).astype("f4").filled(np.nan) for path in paths]
    return np.concatenate(arrays)


def read_labels(path):
    return np.nan_to_num(read_bands(path)[0]).astype(np.uint8)


def sample_labels(labels, max_count):
    """Keep at most `max_count` random pixels of each class."""
    sampled, rng = np.zeros_like(labels), np.random.default_rng(0)
    for class_id in np.unique(labels[labels > 0]):
        sampled.flat[rng.permutation(np.flatnonzero(labels == class_id))[:max_count]] = class_id
    return sampled


def build_splits(cube, labels, is_first_half, groups=None):
    """Return two splits, each of which trains on one half and tests on the other."""
    labels = labels * ~np.isnan(cube).any(axis=0)
    pixel_counts = [np.bincount(labels[mask], minlength=256) for mask in (is_first_half, ~is_first_half)]
    labels = labels * (np.minimum(*pixel_counts) >= MIN_CLASS_PIXELS)[labels]
    return [
        Split(cube, labels * mask, sample_labels(labels * ~mask, MAX_TEST_PIXELS), groups)
        for mask in (is_first_half, ~is_first_half)
    ]


def select_half(groups, rng):
    """Return a mask of a random half of the distinct values of `groups`."""
    return np.isin(groups, rng.permutation(np.unique(groups))[rng.integers(2) :: 2])


def split_fields(cube, labels, rng):
    """Hold out half of the connected components of each class."""
    is_first_half = np.zeros(labels.shape, bool)
    for class_id in np.unique(labels[labels > 0]):
        fields = ndimage.label(labels == class_id, np.ones((3, 3)))[0]
        is_first_half[fields > 0] = select_half(fields[fields > 0], rng)
    return build_splits(cube, labels, is_first_half)


def split_blocks(cube, labels, side, rng):
    """Hold out one colour of a checkerboard with a random origin."""
    blocks = (np.indices(labels.shape) + rng.integers(side, size=(2, 1, 1))) // side
    return build_splits(cube, labels, blocks.sum(axis=0) % 2 == 0)


def split_indian_pines(directory, rng):
    directory /= "indian_pines"
    return split_fields(read_bands(directory / "scene.tif"), read_labels(directory / "labels.tif"), rng)


def split_north_carolina(directory, rng):
    labels = read_labels(directory / "nc_landsat7/landsat96_labelled_pixels.tif")
    return split_fields(read_bands(directory / "nc_landsat7/landsat_multiband.tif"), labels, rng)


def split_strata(directory, rng):
    labels = read_labels(directory / "nc_landsat7/strata.tif")
    return split_blocks(read_bands(directory / "nc_landsat7/landsat_multiband.tif"), labels, 110, rng)


def split_potsdam(directory, rng):
    cube = merge(sorted(directory.glob("potsdam_enmap/images/*.tif")))[0]
    labels = merge(sorted(directory.glob("potsdam_enmap/labels/*.tif")))[0][0].clip(0)
    cube[(cube == -32768) | (cube <= 0).all(axis=0)] = np.nan
    labels, is_first_half = np.nan_to_num(labels).astype(np.uint8), np.zeros(labels.shape, bool)
    tiles = np.tensordot([1000, 1], np.indices(labels.shape) // 32, 1)
    is_first_half[labels > 0] = select_half(tiles[labels > 0], rng)
    return build_splits(cube[~np.isnan(cube).all(axis=(1, 2))], labels, is_first_half)


def split_slovenia(directory, rng):
    directory /= "slovenia_s2"
    paths = rng.choice(pd.read_csv(directory / "dates.csv").query("cloud_fraction == 0").scene, 5, False)
    cube = read_bands(*(directory / path for path in sorted(paths)))
    return split_blocks(cube, read_labels(directory / "labels.tif"), 50, rng)


def split_statlog(directory, _rng):
    """Return the official split."""
    training, test = (pd.read_csv(directory / f"statlog/{name}.csv") for name in ("train", "test"))
    table = pd.concat([training, test])
    labels = pd.factorize(table.pop("classes"), sort=True)[0][None] + 1
    return build_splits(table.to_numpy("f4").T[:, None], labels, np.arange(len(table))[None] < len(training))[
        :1
    ]


def split_chiapas(directory, rng):
    cube = read_bands(directory / "chiapas_landsat7/LE70220491999322EDC01_stack.gtif")[:7]
    return split_fields(cube, read_labels(directory / "chiapas_landsat7/training_data.gtif"), rng)


def split_para(directory, rng):
    paths = sorted(directory.glob("para_landsat5/product/*_B[1-57].TIF"))
    _, _, shapes, (names,) = pyogrio.raw.read(directory / "para_landsat5/training.gpkg", columns=["class"])
    features = zip(shapely.from_wkb(shapes), np.unique(names, return_inverse=True)[1] + 1, strict=True)
    with rasterio.open(paths[0]) as raster:
        labels = rasterize(features, raster.shape, transform=raster.transform)
    return split_fields(read_bands(*paths), labels, rng)


def split_time_series(path, rng):
    """Fill the gaps of each band linearly in time, and hold out half of the cells of 0.1 degrees."""
    table = pd.read_csv(path)
    labels = pd.factorize(table.label, sort=True)[0][None] + 1
    cells = np.floor(table[["longitude", "latitude"]].to_numpy() * 10) @ [10_000, 1]
    series = table.iloc[:, 4:].T.groupby(lambda heading: heading.partition("_")[0])
    cube = np.concatenate([band.interpolate(limit_direction="both") for _, band in series], dtype="f4")
    return build_splits(cube[:, None], labels, select_half(cells, rng)[None], cells)


SPLITTERS = {
    "indian_pines": split_indian_pines,
    "north_carolina": split_north_carolina,
    "strata": split_strata,
    "potsdam": split_potsdam,
    "slovenia": split_slovenia,
    "statlog": split_statlog,
    "chiapas": split_chiapas,
    "para": split_para,
    "rondonia": lambda directory, rng: split_time_series(directory / "rondonia_s2/samples.csv", rng),
    "mato_grosso": lambda directory, rng: split_time_series(directory / "mato_grosso_modis/samples.csv", rng),
}


def generate_splits(name, directory, seeds):
    """Yield the splits of the scene `name` for each of `seeds`. Statlog has only one."""
    for seed in seeds[:1] if name == "statlog" else seeds:
        yield from SPLITTERS[name](directory, np.random.default_rng(seed))
