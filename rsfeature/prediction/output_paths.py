"""The paths of a batch's outputs, and its batch files: the summary and the mosaics."""

import contextlib
import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from rsfeature.errors import RsfeatureError, format_option
from rsfeature.io.discovery.inputs import list_input_files
from rsfeature.io.writers.output_spec import OutputSpec
from rsfeature.io.writers.vrt import MOSAIC_SIGNATURE, build_mosaic_vrt
from rsfeature.options import Location, RunOptions
from rsfeature.outputs import AUXILIARY_OUTPUTS
from rsfeature.prediction.scene_result import SceneResult
from rsfeature.raster.scene import Scene, UnreadableScene
from rsfeature.storage.atomic import (
    has_file_signature,
    resolve_output_path,
    validate_output_path,
    validate_output_suffix,
    validate_outputs_are_not_inputs,
    write_file,
)
from rsfeature.storage.object_url import OutputPath

_RASTER_SUFFIXES = ".tif", ".tiff"
_SUMMARY_SIGNATURE = b'{\n "generator": "rsfeature"'


class OutputPaths:
    """The paths under `output`, which is a file if it ends in .tif or .tiff, and a directory otherwise.

    The first of `output_names` is the primary output.
    """

    def __init__(
        self,
        output: Location,
        output_names: tuple[str, ...],
        scenes: Sequence[Scene | UnreadableScene],
        options: RunOptions,
    ) -> None:
        path = resolve_output_path(output).absolute()  # workers may have another working directory
        self.output_names, self.scenes, self.overwrite = output_names, scenes, options.overwrite
        self.auxiliary_names = tuple(AUXILIARY_OUTPUTS) if "classes" in output_names else ()
        validate_output_suffix(path, _RASTER_SUFFIXES, "a .tif file or a directory")
        self.file = path if path.suffix.lower() in _RASTER_SUFFIXES else None
        self.directory = path.parent if self.file else path
        if not scenes:
            raise RsfeatureError("Expected at least 1 scene, found 0. Give a scene or --scenes.")
        if self.file and len(scenes) > 1:
            option = format_option("output", str(output))
            raise RsfeatureError(f"{option} is one file, for {len(scenes)} scenes. Give a directory.")
        [(name, count)] = Counter(scene.name.casefold() for scene in scenes).most_common(1)
        if count > 1:
            raise RsfeatureError(f"{count} scenes have the same name, '{name}'. Map them in separate calls.")
        suffix = "-reduced" if "reduced" in output_names else ""
        shard = f"-{options.shard_slice.start}-of-{options.shard_slice.step}" if options.shard else ""
        self.summary = None if self.file else path / f"summary{suffix}{shard}.json"
        self.mosaics = {} if self.file or shard else {name: path / f"{name}.vrt" for name in output_names}

    @property
    def batch_files(self) -> list[OutputPath]:
        return [self.summary, *self.mosaics.values()] if self.summary else []

    def get_scene_paths(self, scene: Scene | UnreadableScene) -> dict[str, OutputPath]:
        """Return the path of each output of `scene`, by output name."""
        return {name: self._get_path(scene, name) for name in self.output_names}

    def list_unrequested_paths(self, scene: Scene) -> list[OutputPath]:
        """List the auxiliary outputs of `scene` that an earlier run may have written, and this run omits."""
        return [self._get_path(scene, name) for name in self.auxiliary_names if name not in self.output_names]

    def _get_path(self, scene: Scene | UnreadableScene, name: str) -> OutputPath:
        if not self.file:
            return self.directory / f"{scene.name}_{name}.tif"
        return self.file if name == self.output_names[0] else self.file.with_stem(f"{self.file.stem}_{name}")

    def validate_paths(self, other_inputs: Iterable[Location] = ()) -> None:
        """Raise if an output would replace an input, or a batch file that another program wrote."""
        if self.directory.is_file():
            raise RsfeatureError(f"{self.directory} is a file. Give --output a directory, or a .tif name.")
        outputs = [path for scene in self.scenes for path in self.get_scene_paths(scene).values()]
        inputs = [*list_input_files(self.scenes), *other_inputs]
        validate_outputs_are_not_inputs(outputs + self.batch_files, inputs)
        for path in self.batch_files:
            is_replaceable = self.overwrite or has_file_signature(path, _SUMMARY_SIGNATURE, MOSAIC_SIGNATURE)
            validate_output_path(path, (), is_replaceable)

    def remove_mosaics(self) -> None:
        """Remove the mosaics, which would show replaced outputs with the previous legend."""
        for name in {*self.output_names, *self.auxiliary_names}:
            if not self.file and has_file_signature(path := self.directory / f"{name}.vrt", MOSAIC_SIGNATURE):
                path.unlink(missing_ok=True)

    def read_failed_scene_names(self) -> set[str]:
        """Read from the summary which scenes failed in the previous run."""
        with contextlib.suppress(ValueError, KeyError):
            if self.summary and has_file_signature(self.summary, _SUMMARY_SIGNATURE):
                records = json.loads(self.summary.read_bytes())["scenes"]
                return {record["scene"] for record in records if record["error"]}
        return set()

    def write_batch_files(self, results: Sequence[SceneResult], specs: Mapping[str, OutputSpec]) -> None:
        """Write the summary and, if no scene failed and all share a grid, the mosaics."""
        if self.summary:
            summary = {"generator": "rsfeature", "scenes": [result.to_dict() for result in results]}
            write_file(self.summary, json.dumps(summary, indent=1).encode())
        for name, path in self.mosaics.items():
            grids = {
                result.outputs[name]: result.scene.grid
                for result in results
                if isinstance(result.scene, Scene) and result.outputs
            }
            if len(grids) == len(results) and (content := build_mosaic_vrt(grids, specs[name])):
                write_file(path, content)
