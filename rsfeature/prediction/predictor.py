"""Apply a model to one block. Files, arrays, threads and clusters all use this predictor."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from rasterio.windows import Window

from rsfeature.bands import Band, match_bands
from rsfeature.block import Block
from rsfeature.classification.classifier import PixelClassifier
from rsfeature.classification.encoding import ClassMapEncoding
from rsfeature.classification.posterior import predict_with_confidence
from rsfeature.errors import RsfeatureError, format_option
from rsfeature.io.sources.sensors import remove_guessed_sensor
from rsfeature.io.writers.output_spec import OutputSpec
from rsfeature.model.fitted import FittedModel
from rsfeature.options import FitOptions, MapOptions, SceneOptions, list_changed_options
from rsfeature.outputs import OUTPUT_TYPES, list_output_names
from rsfeature.prediction.block_plan import BlockPlan
from rsfeature.prediction.stored_units import TrainingUnits
from rsfeature.prediction.table_units import match_table_units
from rsfeature.raster.fill import DataRange
from rsfeature.raster.grid import Grid
from rsfeature.raster.reader import BlockReader
from rsfeature.raster.scene import Scene
from rsfeature.raster.units import remove_product_units
lazy from rsfeature.features.series import apply_calendar

_MAX_REFLECTANCE = 10  # a model with larger means was trained on stored values
# The decision rules that support each option.
_RULES_BY_OPTION = {
    "reject": ["gaussian"],
    "context": ["gaussian", "nearest-mean"],
    "confidence": ["gaussian", "nearest-mean"],
    "threshold": ["sequential"],
}


class BlockPredictor:
    """Computes a (band, y, x) array from a block for each of `output_specs`.

    It omits the model's statistics, so that it is small when it is sent to workers.
    """

    def __init__(self, model: FittedModel, options: MapOptions, primary_output: str = "classes") -> None:
        if primary_output == "reduced" and model.options.method == "lda-per-class":
            raise RsfeatureError("`--method lda-per-class` has no single matrix to reduce with. Use another.")
        validate_rule_options(model.options, options)
        self.options, self.required_bands = options, model.required_bands
        self.training_bands = model.bands if model.product_units else remove_guessed_sensor(model.bands)
        self.calendar = model.calendar
        self.table_magnitude = None if model.has_declared_units else np.median(abs(model.statistics.means))
        used_indices = np.searchsorted(model.used, self.required_bands)
        self.radiometry = model.radiometry.select_bands(used_indices)
        self.data_range = _build_data_range(model, options)
        low, high = self.radiometry.quantiles[0].min(), self.radiometry.quantiles[-1].max()
        self.units = TrainingUnits([self.training_bands[index] for index in self.required_bands], low, high)
        self.encoding = ClassMapEncoding.from_class_ids(tuple(map_class.id for map_class in model.classes))
        matrix = model.matrix[:, self.required_bands]
        centre = model.statistics.means[:, used_indices].mean(axis=0)
        self.product_units = model.product_units
        self._has_stored_values = bool(np.median(np.abs(centre)) > _MAX_REFLECTANCE)
        self.classifier = PixelClassifier(
            matrix, model.offset, model.rule, centre, self.encoding, options.reject
        )
        self.context = model.context if options.context else None
        self.calibration = self.context.calibration if self.context else model.calibration
        names = list_output_names(primary_output, options, model.options.rule)
        self.output_specs = {name: self._build_output_spec(name, model) for name in names}

    def _build_output_spec(self, name: str, model: FittedModel) -> OutputSpec:
        output, encoding = OUTPUT_TYPES[name], self.encoding
        if name == "classes":
            rejected = None if self.options.reject is None else encoding.rejected
            return OutputSpec((output.band_name,), encoding.dtype, encoding.nodata, model.classes, rejected)
        suffixes = [f" {index + 1}" for index in range(model.k)] if output.has_band_dimension else [""]
        band_names = tuple(output.band_name + suffix for suffix in suffixes)
        return OutputSpec(band_names, output.dtype, output.nodata)

    @property
    def halo(self) -> int:
        """The margin, in pixels, that is read around a block."""
        return self.context.halo if self.context else 0

    @property
    def values_per_pixel(self) -> int:
        """The approximate number of values that prediction holds in memory for each pixel."""
        score_array_count = 2 if self.context else "confidence" in self.output_specs
        holds_reduced = "reduced" in self.output_specs or "bands_used" in self.output_specs
        reduced_count = len(self.classifier.matrix) if holds_reduced else 0
        return len(self.required_bands) + score_array_count * len(self.encoding.class_ids) + reduced_count

    def plan_blocks(self, scene: Scene, block_size: int | None) -> BlockPlan:
        return BlockPlan.from_scene(scene, self.values_per_pixel, block_size, self.halo)

    def match_bands(self, bands: Sequence[Band], scene_name: str) -> list[int]:
        """Return the indices into a scene's `bands` of those that a block must hold."""
        return match_bands(self.training_bands, self.required_bands, bands, scene_name)

    def apply_training_units(self, scene: Scene) -> Scene:
        """Read `scene` without the conversions that a version 1 model was trained without."""
        if self.product_units:
            return scene
        bands = (remove_product_units(band, self._has_stored_values) for band in scene.source_bands)
        return replace(scene, source_bands=tuple(bands))

    def prepare_scene(
        self, scene: Scene, options: SceneOptions, samples: Sequence[np.ndarray] | None = None
    ) -> Scene:
        """Apply the selection of bands in `options` to `scene`, and derive the bands that the model needs.

        `samples` is passed to `TrainingUnits.convert_scene`.
        """
        scene = self.apply_band_selection(scene, options)
        if self.table_magnitude is not None and options.scale is None:
            scene = match_table_units(scene, float(self.table_magnitude))
        elif options.scale is None:
            scene = self.units.convert_scene(scene, samples)
        if self.calendar is None:
            return scene
        return apply_calendar(scene, self.calendar, self.training_bands, self.required_bands)

    def apply_band_selection(self, scene: Scene, options: SceneOptions) -> Scene:
        """Reduce `scene` to the bands that `options` select, unless it already has the training layout.

        The result is in the training units, and has the range of the training data, which identifies fill.
        """
        scene = self.apply_training_units(scene).with_data_range(self.data_range)
        selected = scene.selected_bands
        has_required_bands = set(self.required_bands) <= set(selected)
        if not options.selects_bands or (has_required_bands and len(scene.bands) == len(self.training_bands)):
            return scene
        source_bands = tuple(scene.source_bands[index] for index in selected)
        return replace(scene, source_bands=source_bands, selected_bands=tuple(range(len(selected))))

    def validate_sample(self, scene: Scene, bands: Sequence[int], sample: np.ndarray) -> None:
        """Raise if `sample`, the (pixel, band) measurements of `bands`, is not in the training units."""
        offsets = np.array([scene.source_bands[band].offset for band in bands])
        self.radiometry.validate_units(sample, scene.name, offsets)

    def add_halo(self, window: Window, grid: Grid) -> Window:
        """Return the window of `grid` that is read to predict `window`."""
        (top, bottom), (left, right) = window.toranges()
        row, column = max(top - self.halo, 0), max(left - self.halo, 0)
        height = min(bottom + self.halo, grid.height) - row
        return Window(column, row, min(right + self.halo, grid.width) - column, height)

    def predict_window(self, read_block: BlockReader, window: Window, grid: Grid) -> dict[str, np.ndarray]:
        """Read `window` of `grid` with its halo, predict, and crop the halo from the outputs."""
        ((top, bottom), (left, right)), outer = window.toranges(), self.add_halo(window, grid)
        outputs, row, column = self(read_block(outer)), outer.row_off, outer.col_off
        interior = np.s_[:, top - row : bottom - row, left - column : right - column]
        return {name: array[interior] for name, array in outputs.items()}

    def __call__(self, block: Block) -> dict[str, np.ndarray]:
        if "reduced" in self.output_specs:
            return {"reduced": self.classifier.reduce_block(block)}
        if "bands_used" in self.output_specs:
            codes, band_counts = self.classifier.classify_sequentially(block, self.options.threshold)
            return {"classes": codes[None], "bands_used": band_counts[None]}
        if not self.context and "confidence" not in self.output_specs:
            return {"classes": self.classifier.classify_block(block)[None]}
        scores = np.empty((len(self.encoding.class_ids), *block.pixels.shape[1:]), np.float32)
        codes = self.classifier.classify_block(block, scores)
        scores = self.context.smooth_scores(scores) if self.context else scores
        class_indices, confidence = predict_with_confidence(scores, self.calibration)
        if block.reliability is not None:
            confidence += (1 / len(scores) - confidence) * (1 - block.reliability)
        if self.context:
            per_pixel_codes, codes = codes, self.encoding.codes.take(class_indices)
            if self.options.reject is not None:
                codes[per_pixel_codes == self.encoding.rejected] = self.encoding.rejected
        outputs = {"classes": codes, "confidence": confidence}
        return {name: outputs[name][None] for name in self.output_specs}


def _build_data_range(model: FittedModel, options: MapOptions) -> DataRange:
    """Build the range of the training data, which identifies fill."""
    limits = np.vstack([model.radiometry.quantiles, model.statistics.means])  # the latter for rare classes
    # For a version 1 model, zero is data in a scene that declares another nodata value.
    lows = limits.min(axis=0, initial=np.inf if model.product_units else 0)
    data_range = DataRange.from_limits(lows, limits.max(axis=0))
    return data_range if options.reject is None else data_range.restrict_to_conventional_values()


def validate_rule_options(fit_options: FitOptions, options: MapOptions) -> None:
    """Raise if the decision rule that `fit_options` yields does not support one of `options`."""
    is_per_class = fit_options.method == "lda-per-class"
    rule = "nearest-mean" if is_per_class else fit_options.rule
    cause = "`--method lda-per-class`" if is_per_class else f"`--rule {rule}`"
    for name, value in list_changed_options(options).items():
        if rule not in (rules := _RULES_BY_OPTION.get(name, [rule])):
            raise RsfeatureError(
                f"{format_option(name, value)} has no effect on a model of {cause}. "
                f"Remove it, or train with `--rule {rules[0]}`{' and another --method' * is_per_class}."
            )
