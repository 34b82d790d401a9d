import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsfeature import RsfeatureError
from rsfeature.radiometry import Radiometry
from tests.helpers import make_three_class_scene, read_raster, write_raster
from tests.labelling import extract_labels, join_notes
from tests.scenes import find_single_scene, read_measurements

# Typical reflectance from blue to SWIR 2.
SPECTRA = {
    "forest": [0.02, 0.04, 0.025, 0.30, 0.13, 0.05],
    "crop": [0.04, 0.08, 0.05, 0.45, 0.22, 0.11],
    "soil": [0.10, 0.14, 0.19, 0.26, 0.35, 0.30],
    "water": [0.03, 0.03, 0.015, 0.005, 0.002, 0.001],
    "cloud": [0.9, 0.9, 0.9, 0.9, 0.6, 0.45],
    "snow": [0.95, 0.95, 0.9, 0.8, 0.08, 0.06],
}
LAND = "forest", "crop", "soil"


def make_sample(class_names, seed=1):
    """Return 2,000 noisy (pixel, band) spectra of `class_names`. Training samples use `seed=0`."""
    rng = np.random.default_rng(seed)
    spectra = np.array([SPECTRA[name] for name in class_names])[rng.integers(len(class_names), size=2000)]
    return spectra * rng.lognormal(0, 0.1, (2000, 1)) + rng.normal(0, 0.002, spectra.shape)


LAND_RADIOMETRY = Radiometry.from_samples(make_sample(LAND, seed=0))


def is_accepted(radiometry, sample, offsets=0.0):
    """Return whether `validate_units` accepts `sample`."""
    try:
        radiometry.validate_units(sample, "scene", offsets)
    except RsfeatureError:
        return False
    return True


@pytest.mark.parametrize("training_classes", [LAND, (*LAND, "water"), ("forest", "crop")])
@given(
    scene_classes=st.sets(st.sampled_from(sorted(SPECTRA)), min_size=1).map(sorted),
    bands=st.sets(st.integers(0, 5), min_size=1).map(sorted),
    illumination=st.floats(0.7, 1.4),
)
def test_unit_check_accepts_any_land_cover_and_illumination(
    training_classes, scene_classes, bands, illumination
):
    radiometry = Radiometry.from_samples(make_sample(training_classes, seed=0)).select_bands(bands)
    sample = make_sample(scene_classes)[:, bands] * illumination
    assert is_accepted(radiometry, sample, offsets=-0.1)
    assert not is_accepted(radiometry, sample * 1e6, offsets=-0.1)


def test_unit_check_uses_only_pixels_without_missing_values():
    sample = make_sample(LAND) * 10_000
    sample[1:, 0] = np.nan
    assert is_accepted(LAND_RADIOMETRY, np.full((9, 6), np.nan))
    assert is_accepted(LAND_RADIOMETRY, sample[1:])
    assert not is_accepted(LAND_RADIOMETRY, sample)


@pytest.mark.parametrize("scene_classes", [LAND, ("soil",), (*LAND, "cloud", "water")])
@pytest.mark.parametrize("gain", [10_000, 255, 1e-4])
def test_unit_check_rejects_large_gain_for_any_land_cover(scene_classes, gain):
    with pytest.raises(RsfeatureError, match=r"unlike the training data.*`scale`.*`offset`.*force=True"):
        LAND_RADIOMETRY.validate_units(make_sample(scene_classes) * gain, "scene")


@pytest.mark.parametrize(("gain", "shift"), [(100, 0), (10, 0), (0.1, 0), (1, 0.1), (1, -0.1)])
def test_unit_check_rejects_small_gain_or_shift_for_training_classes(gain, shift):
    with pytest.raises(RsfeatureError, match="unlike"):
        LAND_RADIOMETRY.validate_units(make_sample(LAND) * gain + shift, "scene")


@pytest.mark.parametrize("scene_classes", [("forest",), ("water",), (*LAND, "cloud")])
def test_unit_check_rejects_double_offset_for_any_dark_class(scene_classes):
    with pytest.raises(RsfeatureError, match="offset=0"):
        LAND_RADIOMETRY.validate_units(make_sample(scene_classes) - 0.1, "scene", offsets=-0.1)


@pytest.mark.parametrize("gain", [10, 0.1, 100, 0.01])
@pytest.mark.parametrize("scene_classes", [("forest",), ("crop", "soil")])
def test_unit_check_rejects_power_of_ten_for_subset_of_training_classes(scene_classes, gain):
    with pytest.raises(RsfeatureError, match="unlike"):
        LAND_RADIOMETRY.validate_units(make_sample(scene_classes) * gain, "scene")


def test_unit_check_distinguishes_landsat_digital_numbers_from_scaled_reflectance():
    radiometry = Radiometry.from_samples(make_sample(LAND, seed=0) * 1e4)
    with pytest.raises(RsfeatureError, match=r"3\.64 × the training values \+ 7273"):
        radiometry.validate_units((make_sample(["crop"]) + 0.2) / 2.75e-5, "scene")


@pytest.mark.parametrize(("shift", "declared_offset", "cause"), [(0.1, 0, "shifted"), (0.1, 0.1, "offset=0")])
def test_unit_check_detects_shift_despite_few_clouds(shift, declared_offset, cause):
    cloudy_sample = np.concatenate([make_sample(LAND), make_sample(["cloud"], seed=0)[:60]])
    with pytest.raises(RsfeatureError, match=cause):
        LAND_RADIOMETRY.validate_units(cloudy_sample + shift, "scene", declared_offset)


@pytest.mark.parametrize("opacity", [0.35, 0.5, 0.8])
def test_unit_check_distinguishes_thin_cloud_from_uniform_shift(opacity):
    sample = make_sample(LAND)
    assert is_accepted(LAND_RADIOMETRY, sample * (1 - opacity) + opacity * 0.8)
    assert not is_accepted(LAND_RADIOMETRY, sample + opacity * 0.5)


def test_training_warns_of_double_offset(tmp_path):
    pixels, labels = make_three_class_scene()
    for padding, expects_warning in (0, True), (1000, False):
        scene = write_raster(tmp_path / "a.tif", pixels // 5 + padding, scales=[1e-4] * 4, offsets=[-0.1] * 4)
        assert ("--offset 0" in join_notes(extract_labels(scene, labels))) == expects_warning


@pytest.mark.parametrize("gain", [1e4, 1e-4])
def test_unit_check_rejects_single_band_in_other_units(gain):
    with pytest.raises(RsfeatureError, match="some of its bands"):
        LAND_RADIOMETRY.validate_units(make_sample(LAND) * [1, 1, 1, gain, 1, 1], "scene")


def test_unit_check_distinguishes_negative_vegetation_index_from_double_offset():
    crop_ndvi = np.random.default_rng(0).uniform(0.2, 0.9, (500, 3))
    radiometry = Radiometry.from_samples(crop_ndvi)
    assert is_accepted(radiometry, crop_ndvi * 0.1 - 0.6, offsets=-1.0)  # a lake
    assert not is_accepted(radiometry, crop_ndvi - 1, offsets=-1.0)


def test_unit_check_accepts_real_dates_and_tiles_unless_shifted(data):
    def read_sample(path):
        scene = find_single_scene(path, mask="none")
        return read_measurements(scene, scene.selected_bands).reshape(len(scene.selected_bands), -1).T

    for pattern in "chiapas_landsat7/*stack.gtif", "potsdam_enmap/images/*":
        samples = [read_sample(path) for path in sorted(data.glob(pattern))]
        assert len(samples) > 1
        for radiometry in map(Radiometry.from_samples, samples):
            assert all(is_accepted(radiometry, sample) for sample in samples[:6])
    clear_sample = read_sample(data / "chiapas_landsat7/LE70220491999322EDC01_stack.gtif")
    hazy_sample = read_sample(data / "chiapas_landsat7/LE70220492002106EDC00_stack.gtif")
    is_labelled = read_raster(data / "chiapas_landsat7/training_data.gtif").ravel() > 0
    radiometry = Radiometry.from_samples(clear_sample[is_labelled])
    for sample in clear_sample, hazy_sample:
        with pytest.raises(RsfeatureError, match="applied already"):
            radiometry.validate_units(sample - 1000, "scene", offsets=-1000.0)
    with pytest.raises(RsfeatureError, match="shifted"):
        radiometry.validate_units(clear_sample + 1000, "scene")
