"""`classify` and `reduce`: apply a model to a batch of scenes."""

from typing import Any

from rsfeature.io.discovery.inputs import open_scenes
from rsfeature.model.file import resolve_model
from rsfeature.model.fitted import FittedModel
from rsfeature.options import Location, Settings
from rsfeature.prediction.batch import predict_batch
from rsfeature.prediction.scene_result import SceneResult


def predict_to_files(
    model: FittedModel | Location, inputs: Any, output: Location, settings: Settings, primary_output: str
) -> list[SceneResult]:
    """Write `primary_output`, which is "classes" or "reduced", for each scene of `inputs`."""
    model = resolve_model(model)
    return predict_batch(model, open_scenes(inputs, settings.scene), output, settings, primary_output)
