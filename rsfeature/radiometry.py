"""The value range of the training data, and the validation that a scene is in the same units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from rsfeature.errors import RsfeatureError

QUANTILE_LEVELS = (0.01, 0.5, 0.99)
# A gain above this in most bands indicates a unit mismatch, not illumination.
_MAX_SCENE_GAIN = 30
# So does a gain above this in a single band.
_MAX_BAND_GAIN = 4000
# Illumination and season stay within this gain, so the training spectra at a larger one are in other units.
_MAX_SEASONAL_GAIN = 8
# The shape of a spectrum with fewer bands is not distinctive.
_MIN_BAND_COUNT = 3
# The (gain, shift) of common unit errors. The first is Landsat Collection 2 against reflectance × 10,000.
_KNOWN_GAINS = (1 / 0.275, 0.2 / 2.75e-5), (10, 0), (100, 0), (0.1, 0), (0.01, 0)
# The absolute offsets of Sentinel-2 and Landsat products, in stored units and in reflectance.
_PRODUCT_OFFSETS = 1000, 0.1, 0.2


@dataclass(frozen=True, eq=False)
class Radiometry:
    """The quantiles of the used bands at `QUANTILE_LEVELS`.

    A `_detect_` method takes the (level, band) `quantiles` of a scene, and returns the cause of a unit
    mismatch or None.
    """

    quantiles: np.ndarray  # (level, band)

    @classmethod
    def from_samples(cls, sample: np.ndarray) -> Self:
        """Compute the quantiles of a `sample` of valid (pixel, band) measurements."""
        ranks = np.round(np.multiply(QUANTILE_LEVELS, len(sample) - 1)).astype(int)
        return cls(np.sort(sample, axis=0)[ranks].astype(float))

    def select_bands(self, indices: Sequence[int] | np.ndarray) -> Self:
        """Return the radiometry of the bands at `indices`."""
        return type(self)(self.quantiles[:, np.asarray(indices)])

    def validate_units(self, sample: np.ndarray, scene_name: str, offsets: np.ndarray | float = 0.0) -> None:
        """Raise `RsfeatureError` if the (pixel, band) `sample` is clearly not in the training units.

        Cloud, snow and water change the shape of the spectra, or move one end of their range. A change of
        units moves both ends equally in every band. `offsets` are those already applied to `sample`.
        """
        sample = sample[np.isfinite(sample).all(axis=1)]
        if not len(sample):
            return
        quantiles = self.from_samples(sample).quantiles
        if (
            cause := self._detect_double_offset(quantiles, sample, np.broadcast_to(offsets, sample.shape[1]))
            or self._detect_scale_mismatch(quantiles)
            or self._detect_known_gain(quantiles)
            or self._detect_shift(quantiles)
        ):
            raise RsfeatureError(
                f"{scene_name} is unlike the training data: {cause}. Its values range from "
                f"{_format_range(quantiles)}, the model's from {_format_range(self.quantiles)}. Set --scale "
                "and --offset so that stored value × scale + offset is in the model's units, or pass --force."
            )

    def _detect_double_offset(
        self, quantiles: np.ndarray, sample: np.ndarray, offsets: np.ndarray
    ) -> str | None:
        if not offsets.any():
            return None
        low, _, high = self.quantiles
        max_error = min(self._compute_quantile_error(quantiles) / 3, 0.15)
        # A small negative offset only pads the stored range: few true values are that far below zero.
        is_padding = (-high.max() < offsets) & (offsets / 4 < low.min())
        if (
            self._compute_quantile_error(quantiles - offsets) < max_error
            or self._is_median_shifted(quantiles, offsets, 0.15)
            or (is_padding & _find_negative_bands(sample, offsets)).any()
        ):
            return "its declared offset seems to have been applied already (try `--offset 0`)"
        return None

    def _detect_scale_mismatch(self, quantiles: np.ndarray) -> str | None:
        is_nonzero = self.quantiles.any(axis=0) & quantiles.any(axis=0)
        if not is_nonzero.any():
            return None
        training, scene = np.abs(self.quantiles[:, is_nonzero]), np.abs(quantiles[:, is_nonzero])
        training_max, scene_max = training.max(axis=0), scene.max(axis=0)
        gain = float(np.median(scene_max / training_max))
        factor, is_distinctive = max(gain, 1 / gain), is_nonzero.sum() >= _MIN_BAND_COUNT
        max_gain = _MAX_SCENE_GAIN * (1 if is_distinctive else 5)  # an infrared band is near 0 over water
        is_larger, is_smaller = scene[1] > max_gain * training_max, training[1] > max_gain * scene_max
        is_scaled_copy = factor > _MAX_SEASONAL_GAIN and self._compute_quantile_error(quantiles / gain) < 0.12
        if is_larger.mean() >= 0.75 or is_smaller.mean() >= 0.9 or (is_distinctive and is_scaled_copy):
            direction = "larger" if gain > 1 else "smaller"
            return f"its values are about {float(f'{factor:.1g}'):g} times {direction}"
        if ((scene[1] > _MAX_BAND_GAIN * training_max) | (training[1] > _MAX_BAND_GAIN * scene_max)).any():
            return "some of its bands are thousands of times larger or smaller"
        return None

    def _detect_known_gain(self, quantiles: np.ndarray) -> str | None:
        """Detect a median spectrum that is in the training range only after inverting a known gain."""
        median, high = quantiles[1], self.quantiles[-1]
        if len(median) <= _MIN_BAND_COUNT or self._compute_inlier_fraction(median) > 0.25:
            return None
        # Cloud is spectrally flat and snow peaks in the visible, so neither has the training data's shape.
        has_same_shape = median[high.argmax()] > 1.3 * median[high.argmin()]
        is_too_bright = has_same_shape and median.max() > 3 * high.max()
        for gain, shift in _KNOWN_GAINS:
            if (is_too_bright or gain < 1) and self._compute_inlier_fraction((median - shift) / gain) >= 0.9:
                suffix = f" + {shift:.0f}" if shift else ""
                return f"its values are about {gain:.3g} × the training values{suffix}"
        return None

    def _detect_shift(self, quantiles: np.ndarray) -> str | None:
        low_shifts, median_shifts, high_shifts = quantiles - self.quantiles
        shift = np.median(low_shifts)
        training_range, scene_range = np.ptp(self.quantiles, axis=0), np.ptp(quantiles, axis=0)
        min_shift = max(7 * np.quantile(np.abs(low_shifts - shift), 0.7), 0.2 * training_range.mean())
        is_uniform = len(low_shifts) >= _MIN_BAND_COUNT and abs(shift) > min_shift
        keeps_range = np.mean((scene_range > 0.5 * training_range) & (scene_range < 2 * training_range)) > 0.7
        # Thin cloud also raises every band, so a positive shift must be a product offset or the only change.
        is_exact = shift < self.quantiles.max() and self._compute_quantile_error(quantiles - shift) < 0.08
        may_be_cloud = not (shift < 0 or is_exact or _is_product_offset(shift))
        if may_be_cloud or not (is_uniform and keeps_range and high_shifts.mean() / shift > 0.5):
            shift = np.median(median_shifts)
            if not (_is_product_offset(shift) and self._is_median_shifted(quantiles, shift, 0.05)):
                return None
        return f"every band is shifted by about {shift:+.3g}, which indicates a wrong offset"

    def _is_median_shifted(self, quantiles: np.ndarray, shift: np.ndarray | float, tolerance: float) -> bool:
        """Return whether subtracting `shift` removes the error of the median, which is robust to clouds."""
        max_error = min(self._compute_quantile_error(quantiles, [1]) / 4, tolerance)
        has_enough_bands = quantiles.shape[1] > _MIN_BAND_COUNT
        return has_enough_bands and self._compute_quantile_error(quantiles - shift, [1]) < max_error

    def _compute_inlier_fraction(self, spectrum: np.ndarray) -> float:
        """Return the fraction of bands in which `spectrum` is in the training range, widened by 25%."""
        low, _, high = self.quantiles
        return float(np.mean((spectrum > low - 0.25 * np.abs(low)) & (spectrum < high + 0.25 * np.abs(high))))

    def _compute_quantile_error(self, quantiles: np.ndarray, levels: Sequence[int] = (0, -1)) -> float:
        """Return the RMS error of the rows `levels` of `quantiles`, divided by the mean training range."""
        errors, mean_range = (quantiles - self.quantiles)[list(levels)], np.ptp(self.quantiles, axis=0).mean()
        return float(np.sqrt(np.mean(errors**2)) / mean_range) if mean_range else math.inf


def describe_double_offset(sample: np.ndarray, offsets: np.ndarray) -> str | None:
    """Return a warning if a product's `offsets` seem to be applied twice in the (pixel, band) `sample`."""
    is_product_offset = _is_product_offset(offsets[0]) and np.allclose(offsets, offsets[0])
    if not (is_product_offset and _find_negative_bands(sample, offsets).any()):
        return None
    return (
        f"With the declared offset of {offsets[0]:g}, many training values are far below zero. If it has "
        "been applied already, train with `--offset 0`, or the model will not fit other scenes."
    )


def _is_product_offset(shift: float) -> bool:
    return any(0.85 < abs(shift) / offset < 1.15 for offset in _PRODUCT_OFFSETS)


def _find_negative_bands(sample: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return the mask of bands with a negative offset and many values below a fraction of that offset."""
    far_below, below = ((sample < fraction * offsets).mean(axis=0) for fraction in (0.3, 0.1))
    return (offsets < 0) & ((far_below > 0.1) | (below > 0.5))


def _format_range(quantiles: np.ndarray) -> str:
    return f"{quantiles.min():.5g} to {quantiles.max():.5g}"
