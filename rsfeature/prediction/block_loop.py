"""Apply a `BlockPredictor` to a range of a scene's blocks, or to a whole in-memory array."""

import functools
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
from rasterio.windows import Window

from rsfeature.options import Settings
from rsfeature.parallel.factory import create_thread_runner
from rsfeature.parallel.runner import raise_if_cancelled
from rsfeature.prediction.block_plan import BlockPlan
from rsfeature.prediction.predictor import BlockPredictor
from rsfeature.raster.inspection import read_pixel_sample
from rsfeature.raster.prefetch import iterate_windows
from rsfeature.raster.reader import BlockReader
from rsfeature.raster.scene import Scene
lazy from rsfeature.io.sources.array_source import open_array_scene


def validate_scene(predictor: BlockPredictor, scene: Scene, reader: BlockReader | None = None) -> None:
    """Raise if `scene` lacks a band or is in other units. `reader` is an open reader of the matched bands."""
    bands = predictor.match_bands(scene.bands, scene.name)
    if not predictor.options.force:
        with nullcontext(reader) if reader else scene.open(bands) as read_block:
            predictor.validate_sample(scene, bands, read_pixel_sample(scene, read_block))


def predict_blocks(
    predictor: BlockPredictor, scene: Scene, plan: BlockPlan, blocks: range
) -> Iterator[tuple[Window, dict[str, np.ndarray]]]:
    """Yield each block's window and outputs. If `blocks` is the whole `plan`, validate `scene` first."""
    with scene.open(predictor.match_bands(scene.bands, scene.name)) as read_block:
        # The validation sample of a small scene is its only block, which the cache decodes once.
        reader: BlockReader = functools.lru_cache(maxsize=1)(read_block)
        if len(blocks) == len(plan):
            validate_scene(predictor, scene, reader)
        outer_windows = (predictor.add_halo(plan.get_window(index), scene.grid) for index in blocks)
        announced_windows = iterate_windows(reader, outer_windows, len(scene.stored.source_bands))
        for index in blocks:
            if len(plan) > 1:  # the only block may be in the cache
                next(announced_windows)
            window = plan.get_window(index)
            raise_if_cancelled()
            yield window, predictor.predict_window(reader, window, scene.grid)


def predict_array(predictor: BlockPredictor, array: Any, settings: Settings) -> dict[str, np.ndarray]:
    """Compute each output of an in-memory scene, on threads, as a (band, y, x) array."""
    scene = predictor.prepare_scene(open_array_scene(array, settings.scene), settings.scene)
    runner, block_size = create_thread_runner(settings.run), settings.run.block_size
    plan = predictor.plan_blocks(scene, block_size)
    bands = predictor.match_bands(scene.bands, scene.name)
    is_zero_copy = scene.source_bands[0].source.supports_zero_copy(bands)
    if is_zero_copy and scene.stored is scene and not block_size and predictor.values_per_pixel == len(bands):
        plan = plan.enlarge_blocks(runner.worker_count)
    outputs = {
        name: np.empty((len(spec.band_names), *scene.grid.shape), spec.dtype)
        for name, spec in predictor.output_specs.items()
    }

    def fill_outputs(blocks: range) -> None:
        for window, block_outputs in predict_blocks(predictor, scene, plan, blocks):
            for name, values in block_outputs.items():
                outputs[name][:, *window.toslices()] = values

    block_ranges = plan.split_into_tasks(runner.worker_count)
    if len(block_ranges) > 1:
        validate_scene(predictor, scene)
    runner.map(fill_outputs, block_ranges)
    return outputs
