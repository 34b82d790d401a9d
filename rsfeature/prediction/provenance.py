"""The provenance of an output, by which a rerun decides to keep it, to replace it or to refuse."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

from rsfeature.options import Settings, list_changed_options
from rsfeature.raster.scene import Scene, read_version_tokens
from rsfeature.storage.urls import redact_credentials

PROVENANCE_TAG = "RSFEATURE_STAMP"
# An unset option is omitted, so that adding an option does not invalidate existing outputs.
_OUTPUT_OPTIONS = "context", "reject", "threshold", "cog"


@dataclass(frozen=True)
class Provenance:
    """What an output was computed from. The fields are the keys of the JSON in `PROVENANCE_TAG`."""

    model: str = ""  # the model's digest
    output: str = ""  # the name of the primary output
    options: dict[str, Any] | None = None
    input: str = ""  # the scene's fingerprint, which changes with its content
    request: str = ""  # a digest of the scene's locations and of the options for reading them

    @classmethod
    def from_tags(cls, tags: dict[str, str]) -> Self:
        """Parse the provenance in `tags`. That of another program's file matches no other."""
        try:
            return cls(**json.loads(tags[PROVENANCE_TAG]))
        except KeyError, TypeError, ValueError:
            return cls()

    def to_tags(self) -> dict[str, str]:
        return {PROVENANCE_TAG: json.dumps(asdict(self))}

    def has_same_result(self, other: Provenance) -> bool:
        """Return whether both have the same model, options and unchanged input."""
        return self._has_same_method(other) and self.input == other.input

    def has_same_request(self, other: Provenance) -> bool:
        """Return whether both result from the same command, though the input may have changed."""
        return self._has_same_method(other) and self.request == other.request

    def _has_same_method(self, other: Provenance) -> bool:
        return (self.model, self.output, self.options) == (other.model, other.output, other.options)


def build_provenances(
    scenes: Sequence[Scene], model_digest: str, primary_output: str, settings: Settings
) -> list[Provenance]:
    """Return the provenance that the outputs of each of `scenes` would have now."""
    options = {name: value for name in _OUTPUT_OPTIONS if (value := getattr(settings.map, name))}
    scene_options = redact_credentials(str(list_changed_options(settings.scene)))
    version_tokens = read_version_tokens(scenes)

    def build_provenance(scene: Scene) -> Provenance:
        request = json.dumps([scene_options, [source.get_identity() for source in scene.sources]])
        request_digest = hashlib.sha256(request.encode()).hexdigest()
        fingerprint = scene.compute_fingerprint(version_tokens)
        return Provenance(model_digest, primary_output, options, fingerprint, request_digest)

    return list(map(build_provenance, scenes))
