"""Apply a `BlockPredictor` lazily to the chunks of a Dask array."""

import copy
import itertools
from dataclasses import replace
from functools import partial
from typing import Any
from uuid import uuid4

import dask.array
import numpy as np
import xarray
from dask.array.overlap import ensure_minimum_chunksize, overlap
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import Task, TaskRef
from rasterio.windows import Window

from rsfeature.block import Block
from rsfeature.io.sources.array_source import build_chunk_reader
from rsfeature.options import SceneOptions
from rsfeature.prediction.predictor import BlockPredictor

SAMPLES_PER_CHUNK = 500  # pixels from each chunk that the validation of units reads


def predict_dask_array(
    predictor: BlockPredictor, cube: xarray.DataArray, options: SceneOptions
) -> dict[str, Any]:
    """Return a (..., band, y, x) Dask array for each output name.

    The graph is explicit, since building and optimising it with `map_blocks` takes as long as running it.
    """
    band_axis, *axes = range(cube.ndim - 3, cube.ndim)
    halos = {axis: min(predictor.halo, cube.shape[axis]) for axis in axes}
    chunks = {axis: ensure_minimum_chunksize(max(halos[axis], 1), cube.data.chunks[axis]) for axis in axes}
    data = cube.data.rechunk(dict.fromkeys(range(band_axis), 1) | {band_axis: -1} | chunks)
    padded = overlap(data, halos, "none") if predictor.halo else data
    functions, token = _ChunkTasks(predictor, cube, options, data.chunks), uuid4().hex
    tasks: dict[Any, Task] = {}

    def add_task(name: str, index: tuple[int, ...], *call: Any) -> TaskRef:
        key: Any = f"{name}-{token}", *index
        tasks[key] = Task(key, *call)
        return TaskRef(key)

    def add_chunk_task(
        method: Any, owner: Any, array: Any, index: tuple[int, ...], *others: TaskRef
    ) -> TaskRef:
        chunk = TaskRef((array.name, *index))
        return add_task(method.__name__, index, method, owner, chunk, *index[-2:], *others)

    for scene_index in np.ndindex(data.numblocks[:-2]):
        # The outputs of a scene depend on the validation of up to four fixed chunks.
        quartiles = (sorted({count // 4, 3 * count // 4}) for count in data.numblocks[-2:])
        sampled_indices = [scene_index + chunk_index for chunk_index in itertools.product(*quartiles)]
        owner: Any = functions
        if functions.evidence_bands:  # the units of the scene depend on its pixels too
            samples = [add_chunk_task(_ChunkTasks.sample_evidence, owner, data, i) for i in sampled_indices]
            owner = add_task("convert", scene_index, functions.convert_units, *samples)
        samples = [add_chunk_task(_ChunkTasks.sample_chunk, owner, data, index) for index in sampled_indices]
        validation = add_task("validate", scene_index, _ChunkTasks.validate_samples, owner, *samples)
        for chunk_index in np.ndindex(data.numblocks[-2:]):
            # All outputs share one pass over the pixels.
            index = scene_index + chunk_index
            prediction = add_chunk_task(_ChunkTasks.predict_chunk, owner, padded, index, validation)
            for name in predictor.output_specs:
                add_task(name, index, dict.get, prediction, name)

    outputs = {}
    for name, spec in predictor.output_specs.items():
        graph = HighLevelGraph.from_collections(f"{name}-{token}", tasks, [data, padded])
        output_chunks = *data.chunks[:-3], (len(spec.band_names),), *data.chunks[-2:]
        meta = np.empty((0,) * data.ndim, spec.dtype)
        outputs[name] = dask.array.Array(graph, f"{name}-{token}", output_chunks, meta=meta)
    return outputs


class _ChunkTasks:
    """The task functions of the graph.

    A chunk holds every band of one scene. `row_index` and `column_index` locate it among the chunks.
    """

    def __init__(
        self, predictor: BlockPredictor, cube: xarray.DataArray, options: SceneOptions, chunks: Any
    ) -> None:
        reader = build_chunk_reader(cube, options)
        self.predictor, self._options = predictor, options
        self._input_reader = replace(reader, scene=replace(reader.scene, name="The array"))
        self._selected_scene = predictor.apply_band_selection(reader.scene, options)
        self.evidence_bands = predictor.units.list_evidence_bands(self._selected_scene)
        self._prepare_scene([])
        self.bands = predictor.match_bands(self.scene.bands, self.scene.name)
        self.row_offsets, self.column_offsets = (np.cumsum([0, *sizes]).tolist() for sizes in chunks[-2:])

    def _prepare_scene(self, samples: list[np.ndarray]) -> None:
        self.scene = self.predictor.prepare_scene(self._input_reader.scene, self._options, samples)
        self.reader = replace(self._input_reader, scene=self.scene)

    def sample_evidence(self, chunk: np.ndarray, row_index: int, column_index: int) -> list[np.ndarray]:
        reader = replace(self.reader, scene=self._selected_scene)
        window = self._get_window(row_index, column_index)
        pixels, origin = chunk.reshape(chunk.shape[-3:]), (window.row_off, window.col_off)
        return [_sample_block(reader.read_block(pixels, bands, origin)) for bands in self.evidence_bands]

    def convert_units(self, *chunk_samples: list[np.ndarray]) -> _ChunkTasks:
        """Return a copy whose scene is converted as the results of `sample_evidence` require."""
        converted = copy.copy(self)
        converted._prepare_scene(list(map(np.concatenate, zip(*chunk_samples, strict=True))))
        return converted

    def _read_block(self, chunk: np.ndarray, window: Window) -> Block:
        origin = window.row_off, window.col_off
        return self.reader.read_block(chunk.reshape(chunk.shape[-3:]), self.bands, origin)

    def _get_window(self, row_index: int, column_index: int) -> Window:
        rows = self.row_offsets[row_index : row_index + 2]
        return Window.from_slices(rows, self.column_offsets[column_index : column_index + 2])

    def sample_chunk(self, chunk: np.ndarray, row_index: int, column_index: int) -> np.ndarray:
        return _sample_block(self._read_block(chunk, self._get_window(row_index, column_index)))

    def validate_samples(self, *samples: np.ndarray) -> None:
        if not self.predictor.options.force:
            self.predictor.validate_sample(self.scene, self.bands, np.concatenate(samples))

    def predict_chunk(self, chunk: np.ndarray, row_index: int, column_index: int, validation: None) -> dict:
        """Predict a `chunk` that includes its halo. `validation` only makes the task wait for that one."""
        window = self._get_window(row_index, column_index)
        outputs = self.predictor.predict_window(partial(self._read_block, chunk), window, self.scene.grid)
        return {name: array[(None,) * (chunk.ndim - 3)] for name, array in outputs.items()}


def _sample_block(block: Block) -> np.ndarray:
    pixel_indices = np.random.default_rng(0).integers(block.pixels[0].size, size=SAMPLES_PER_CHUNK)
    return block.compute_measurements(pixel_indices)
