"""Train on a sample scene, then classify it as a lazy Dask array.

python workflows/train_and_classify.py OUTPUT_DIRECTORY
"""

import sys
from pathlib import Path

import rsfeature

scene_directory = Path(__file__).parents[1] / "sample_scenes" / "north_carolina"
output_directory = Path(sys.argv[1])

scene = rsfeature.open_scene(scene_directory / "scene.tif")
model = rsfeature.train(scene, scene_directory / "labels.tif")
model.save(output_directory / "model.json")
print(model)

classes = model.classify(scene, context=True)  # Lazy: nothing is computed until it is written.
classes.rio.to_raster(output_directory / "classes.tif")
