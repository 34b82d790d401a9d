"""The tasks that write the outputs of scenes. A failure affects only its scene."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rsfeature.errors import RsfeatureError
from rsfeature.kernels.predict import count_codes
from rsfeature.parallel.runner import Runner
from rsfeature.prediction.block_loop import predict_blocks, validate_scene
from rsfeature.prediction.predictor import BlockPredictor
from rsfeature.prediction.provenance import Provenance
from rsfeature.prediction.sinks import FileSink, PartsSink, SceneOutputSpec
from rsfeature.raster.diagnostics import diagnose_scene, explain_nodata, has_mostly_nodata
from rsfeature.raster.scene import Scene

COUNTS_TAG = "RSFEATURE_COUNTS"

type Sink = FileSink | PartsSink


@dataclass(frozen=True, eq=False)
class SceneJob:
    """One scene, its outputs, and their provenance."""

    scene: Scene
    output_spec: SceneOutputSpec
    provenance: Provenance


@dataclass(frozen=True)
class TaskResult:
    """The result of one or more tasks of a job. Results are merged by addition."""

    pixel_counts: np.ndarray | int = 0  # for each code of the encoding: the classes, rejected, nodata
    seconds: float = 0.0
    notes: tuple[str, ...] = ()
    error: str | None = None
    warning: str = ""  # why most of the map is nodata
    is_reused: bool = False  # read from the outputs of an earlier run

    def __add__(self, other: TaskResult) -> TaskResult:
        sums = self.pixel_counts + other.pixel_counts, self.seconds + other.seconds, self.notes + other.notes
        return TaskResult(*sums, self.error or other.error)


_KILLED_WORKER_RESULT = TaskResult(
    error="A task terminated several workers (KilledWorker). Check the file, or raise their memory limit."
)


def run_scene_jobs(
    predictor: BlockPredictor, jobs: Sequence[SceneJob], runner: Runner
) -> dict[SceneJob, TaskResult]:
    """Write the outputs of `jobs`.

    A job is one task, unless it exceeds a quarter of a worker's share of the batch. Such a job is split into
    ranges of blocks, so that the other workers do not wait for it.
    """
    results, worker_count = dict.fromkeys(jobs, TaskResult()), runner.worker_count

    def run_tasks(function: Callable[..., TaskResult], calls: Sequence[tuple], title: str = "") -> None:
        """Call `function` with each tuple of arguments, and add the result to that of the first: a job."""
        task_results = runner.map(partial(_time_task, function), calls, title, _KILLED_WORKER_RESULT)
        for (job, *_), result in zip(calls, task_results, strict=True):
            results[job] += result

    plans = {job: job.output_spec.plan for job in jobs}
    max_value_count = sum(plan.value_count for plan in plans.values()) / (4 * worker_count)
    large_jobs = [job for job, plan in plans.items() if plan.value_count > max_value_count and len(plan) > 1]
    run_tasks(partial(_write_scene, predictor), [(job,) for job in jobs if job not in large_jobs], "Mapping")
    run_tasks(partial(_inspect_scene, predictor), [(job,) for job in large_jobs])
    with ExitStack() as stack:
        sinks: dict[SceneJob, Sink] = {}
        calls: list[tuple] = []
        for job in (job for job in large_jobs if not results[job].error):
            spec, ranges = job.output_spec, plans[job].split_into_tasks(worker_count)
            sinks[job] = FileSink(spec, worker_count) if runner.shares_memory else PartsSink(spec, ranges)
            stack.callback(sinks[job].close)
            calls += [(job, sinks[job], blocks) for blocks in ranges]
        run_tasks(partial(_write_blocks, predictor), calls, "Mapping")
        calls = [(job, sink, results[job]) for job, sink in sinks.items() if not results[job].error]
        run_tasks(_commit_outputs, calls)
    return results


def explain_empty_maps(
    predictor: BlockPredictor, results: Mapping[SceneJob, TaskResult], runner: Runner
) -> dict[SceneJob, TaskResult]:
    """Return those of `results` whose maps are mostly nodata, with a warning that gives the causes."""
    counts = {job: int(np.asarray(item.pixel_counts)[-1]) for job, item in results.items() if not item.error}
    jobs = [job for job, count in counts.items() if has_mostly_nodata(job.scene, count)]
    calls = [(job.scene, predictor.match_bands(job.scene.bands, job.scene.name), counts[job]) for job in jobs]
    warnings = runner.map(_explain_nodata, calls)
    return {job: replace(results[job], warning=warning) for job, warning in zip(jobs, warnings, strict=True)}


def _explain_nodata(arguments: tuple[Scene, Sequence[int], int]) -> str:
    return explain_nodata(*arguments)


def _inspect_scene(predictor: BlockPredictor, job: SceneJob) -> TaskResult:
    validate_scene(predictor, job.scene)
    return TaskResult(notes=diagnose_scene(job.scene))


def _write_scene(predictor: BlockPredictor, job: SceneJob) -> TaskResult:
    with closing(FileSink(job.output_spec)) as sink:
        result = _write_blocks(predictor, job, sink, range(len(job.output_spec.plan)))
        # `diagnose_scene` reads the scene again, so it runs only if there may be fill or masked pixels.
        may_have_white_fill = job.scene.source_bands[0].dtype == "uint8"
        needs_diagnosis = np.asarray(result.pixel_counts)[-1] or job.scene.stored.masks or may_have_white_fill
        notes = diagnose_scene(job.scene) if needs_diagnosis else job.scene.notes
        _commit_outputs(job, sink, result)
        return replace(result, notes=notes)


def _write_blocks(predictor: BlockPredictor, job: SceneJob, sink: Sink, blocks: range) -> TaskResult:
    codes = predictor.encoding.codes
    pixel_counts = np.zeros(len(codes), np.int64)
    with sink.open_part(blocks) as write_tile:
        for window, outputs in predict_blocks(predictor, job.scene, job.output_spec.plan, blocks):
            for file_index, tile in job.output_spec.encode_tiles(window, outputs):
                write_tile(file_index, tile)
            if "classes" in outputs:
                count_codes(outputs["classes"].ravel(), codes, pixel_counts)
            else:
                pixel_counts[-1] += np.isnan(outputs["reduced"][0]).sum()
    return TaskResult(pixel_counts)


def _commit_outputs(job: SceneJob, sink: Sink, result: TaskResult) -> TaskResult:
    counts = json.dumps(np.asarray(result.pixel_counts).tolist())
    sink.commit(job.provenance.to_tags() | {COUNTS_TAG: counts})
    return TaskResult()


def _time_task(function: Callable[..., TaskResult], arguments: tuple) -> TaskResult:
    """Return the result of `function` with its duration, or with its `RsfeatureError`."""
    start = time.perf_counter()
    try:
        return replace(function(*arguments), seconds=time.perf_counter() - start)
    except RsfeatureError as error:
        return TaskResult(error=error.message)
