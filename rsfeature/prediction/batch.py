"""Write the outputs of a batch of scenes, and skip the scenes that an earlier run completed."""

import json
import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from rsfeature.errors import RsfeatureError
from rsfeature.formatting import format_names
from rsfeature.io.writers.geotiff import SIDECAR_SUFFIXES, SIDECAR_TAG, read_tags_if_complete
from rsfeature.model.file import compute_model_digest
from rsfeature.model.fitted import FittedModel
from rsfeature.options import Location, Settings
from rsfeature.parallel.factory import open_runner
from rsfeature.parallel.runner import Runner
from rsfeature.prediction.output_paths import OutputPaths
from rsfeature.prediction.predictor import BlockPredictor
from rsfeature.prediction.provenance import Provenance, build_provenances
from rsfeature.prediction.scene_result import SceneResult
from rsfeature.prediction.scene_tasks import (
    COUNTS_TAG,
    SceneJob,
    TaskResult,
    explain_empty_maps,
    run_scene_jobs,
)
from rsfeature.prediction.sinks import SceneOutputSpec
from rsfeature.raster.scene import Scene, UnreadableScene
from rsfeature.storage.atomic import (
    append_suffix,
    filter_existing_paths,
    map_paths,
    remove_files,
    remove_temporary_files,
    validate_output_path,
)
from rsfeature.storage.locks import lock_outputs
from rsfeature.storage.object_url import OutputPath

log = logging.getLogger(__name__)

# Takes a job and the provenance of an existing file, and returns whether the job may replace that file.
type ReplacementRule = Callable[[SceneJob, Provenance], bool]


def predict_batch(
    model: FittedModel,
    scenes: Sequence[Scene | UnreadableScene],
    output: Location,
    settings: Settings,
    primary_output: str = "classes",
    superseded_model: FittedModel | None = None,
) -> list[SceneResult]:
    """Write the outputs of each scene in the shard, and return a result for each.

    A failure raises if `scenes` has one element, and is recorded in the scene's result otherwise. The outputs
    of `superseded_model` are replaced even without `overwrite`.
    """
    predictor = BlockPredictor(model, settings.map, primary_output)
    output_specs = predictor.output_specs
    output_paths = OutputPaths(output, tuple(output_specs), scenes, settings.run)
    output_paths.validate_paths()
    shard_scenes = [_prepare_scene(predictor, scene, settings) for scene in scenes[settings.run.shard_slice]]
    superseded_digest = superseded_model and compute_model_digest(superseded_model)

    def is_replaceable(job: SceneJob, stored: Provenance) -> bool:
        return (
            output_paths.overwrite
            or stored.model == superseded_digest
            or stored.has_same_request(job.provenance)
        )

    def build_job(scene: Scene, provenance: Provenance) -> SceneJob:
        plan = predictor.plan_blocks(scene, settings.run.block_size)
        paths = output_paths.get_scene_paths(scene)
        return SceneJob(
            scene, SceneOutputSpec(paths, output_specs, scene.grid, plan, settings.map.cog), provenance
        )

    readable_scenes = [scene for scene in shard_scenes if isinstance(scene, Scene)]
    scene_files = [path for scene in shard_scenes for path in output_paths.get_scene_paths(scene).values()]
    with lock_outputs(output_paths.directory, scene_files) as lock_path, open_runner(settings.run) as runner:
        _validate_shared_directory(lock_path, runner)
        provenances = build_provenances(
            readable_scenes, compute_model_digest(model), primary_output, settings
        )
        jobs = list(map(build_job, readable_scenes, provenances, strict=True))
        task_results = _find_completed_jobs(jobs, output_paths, is_replaceable)
        pending_jobs = [job for job in jobs if job not in task_results]
        remove_temporary_files(scene_files + output_paths.batch_files)
        try:
            task_results |= run_scene_jobs(predictor, pending_jobs, runner)
        finally:
            remove_temporary_files(scene_files)  # a killed worker cannot remove its temporary files
        task_results |= explain_empty_maps(predictor, task_results, runner)
        results_by_name = {job.scene.name: (job, result) for job, result in task_results.items()}
        results = [
            _build_scene_result(scene, *results_by_name[scene.name], predictor)
            if isinstance(scene, Scene)
            else SceneResult(scene, "failed", error=scene.error)
            for scene in shard_scenes
        ]
        if len(scenes) == 1 and results and results[0].error:
            raise RsfeatureError(results[0].error)
        _log_results(results, {result.warning for result in task_results.values()})
        _remove_stale_outputs(
            [job for job in jobs if not task_results[job].error], output_paths, is_replaceable
        )
        output_paths.write_batch_files(results, output_specs)
    return results


def _prepare_scene(
    predictor: BlockPredictor, scene: Scene | UnreadableScene, settings: Settings
) -> Scene | UnreadableScene:
    try:
        return predictor.prepare_scene(scene, settings.scene) if isinstance(scene, Scene) else scene
    except RsfeatureError as error:
        return UnreadableScene(scene.name, error.message)


def _validate_shared_directory(lock_path: OutputPath, runner: Runner) -> None:
    """Raise if a worker cannot see the local `lock_path`, and so would write the outputs to its own disk."""
    if (
        isinstance(lock_path, Path)
        and not runner.shares_memory
        and not runner.map(Path.exists, [lock_path])[0]
    ):
        raise RsfeatureError(
            f"The workers cannot access {lock_path.parent}. Write to a shared filesystem, or to a bucket."
        )


def _read_existing_tags(paths: Sequence[OutputPath]) -> dict[OutputPath, dict[str, str]]:
    existing_paths = filter_existing_paths(paths)
    return dict(zip(existing_paths, map_paths(read_tags_if_complete, existing_paths), strict=True))


def _find_completed_jobs(
    jobs: Sequence[SceneJob], output_paths: OutputPaths, is_replaceable: ReplacementRule
) -> dict[SceneJob, TaskResult]:
    """Return the stored results of the jobs whose outputs are complete and up to date.

    Raise, before any prediction, if a file may not be replaced.
    """
    jobs_by_path = {path: job for job in jobs for path in job.output_spec.paths.values()}
    existing_tags, current_tags = _read_existing_tags(list(jobs_by_path)), {}
    for path, tags in existing_tags.items():
        job, stored = jobs_by_path[path], Provenance.from_tags(tags)
        if stored.has_same_result(job.provenance):
            current_tags[path] = tags
        else:
            validate_output_path(path, (), is_replaceable(job, stored))
    if len(current_tags) < len(existing_tags):
        output_paths.remove_mosaics()
    sidecars = {
        append_suffix(path, tags[SIDECAR_TAG]): path
        for path, tags in current_tags.items()
        if SIDECAR_TAG in tags
    }
    for missing_sidecar in sidecars.keys() - filter_existing_paths(sidecars):
        del current_tags[sidecars[missing_sidecar]]
    results = {}
    for job in jobs:
        if all(path in current_tags for path in job.output_spec.paths.values()):
            counts = current_tags[next(iter(job.output_spec.paths.values()))][COUNTS_TAG]
            results[job] = TaskResult(np.array(json.loads(counts)), is_reused=True)
    return results


def _remove_stale_outputs(
    jobs: Sequence[SceneJob], output_paths: OutputPaths, is_replaceable: ReplacementRule
) -> None:
    """Remove the auxiliary outputs of replaced class maps, which would appear to belong to the new maps."""
    jobs_by_path = {path: job for job in jobs for path in output_paths.list_unrequested_paths(job.scene)}
    stale_paths = []
    for path, tags in _read_existing_tags(list(jobs_by_path)).items():
        job, stored = jobs_by_path[path], Provenance.from_tags(tags)
        if stored.model and not stored.has_same_result(job.provenance) and is_replaceable(job, stored):
            stale_paths.append(path)
    remove_files(append_suffix(path, suffix) for path in stale_paths for suffix in (*SIDECAR_SUFFIXES, ""))


def _build_scene_result(
    scene: Scene, job: SceneJob, result: TaskResult, predictor: BlockPredictor
) -> SceneResult:
    if result.error:
        return SceneResult(scene, "failed", error=result.error)
    *class_counts, rejected_count, nodata_count = np.asarray(result.pixel_counts).tolist()
    paths = job.output_spec.paths
    counts = dict(zip(predictor.encoding.class_ids, class_counts, strict=True)) if "classes" in paths else {}
    notes = result.notes + (result.warning,) * bool(result.warning)
    status: Literal["kept", "done"] = "kept" if result.is_reused else "done"
    return SceneResult(scene, status, paths, result.seconds, counts, rejected_count, nodata_count, notes)


def _log_results(results: Sequence[SceneResult], warnings: Collection[str]) -> None:
    """Log each distinct note once, as a warning if it is among `warnings`, and then every failure."""
    scene_names_by_note = defaultdict(list)
    for result in results:
        for note in result.notes:
            scene_names_by_note[note].append(result.scene.name)
    for note, names in scene_names_by_note.items():
        log.log(logging.WARNING if note in warnings else logging.INFO, "%s: %s", format_names(names, 1), note)
    for result in results:
        if result.error:
            log.warning("%s failed: %s", result.scene.name, result.error)
