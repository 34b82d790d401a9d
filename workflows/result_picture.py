"""Plot the README's image: Indian Pines beside its class map.

python workflows/result_picture.py docs/images
"""

import sys
import tempfile
from pathlib import Path

import rsfeature
from rsfeature.report import figures

scene_directory = Path(__file__).parents[1] / "sample_scenes" / "indian_pines"
scene = scene_directory / "scene.tif"

model = rsfeature.train(scene, scene_directory / "labels.tif")
with tempfile.TemporaryDirectory() as directory:
    class_map = Path(directory, "map.tif")
    rsfeature.classify(model, scene, class_map, context=True)
    figure = figures.maps(model.classes, scene, class_map)
figure.savefig(Path(sys.argv[1], "result.png"), dpi=90)
