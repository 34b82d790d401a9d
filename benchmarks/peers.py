"""Peer implementations: a thread pool over the blocks of a file, with one dataset handle per thread.

python peers.py read SCENE...
python peers.py moments|confusion RASTER LABELS
python peers.py spectral|sklearn|numpy SCENE PEERS.npz OUTPUT.tif
"""

import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # The blocks already run in parallel.

import numpy as np
import rasterio
from rasterio.windows import Window

BATCH_SIZE = 16_384  # Pixels that fit in the CPU cache.


def build_spectral_classifier(means, covariances):
    import spectral
    from spectral.algorithms.algorithms import GaussianStats, TrainingClass

    spectral.settings.show_progress = False
    classifier = spectral.GaussianClassifier()
    classifier.classes = [TrainingClass(None, None, index + 1, 1.0) for index in range(len(means))]
    for training_class, mean, covariance in zip(classifier.classes, means, covariances, strict=True):
        training_class.stats = GaussianStats(mean, covariance, 1000)
    return lambda reduced: classifier.classify_image(reduced[None])[0]


def build_sklearn_classifier(means, covariances):
    from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

    # 2k sigma points per class have exactly its mean and covariance.
    k = means.shape[1]
    offsets = np.linalg.cholesky(covariances).transpose(0, 2, 1) * np.sqrt(k - 0.5)
    points = means[:, None] + np.hstack([offsets, -offsets])
    labels = np.arange(1, len(means) + 1).repeat(2 * k)
    return QuadraticDiscriminantAnalysis(tol=0).fit(points.reshape(-1, k), labels).predict


def build_block_function(peer, matrix, offset, means, covariances):
    """Return a function from (band, y, x) pixels to a (1, y, x) map or, for "numpy", to the reduced bands."""
    if peer == "numpy":
        matrix, offset = matrix.astype("float32"), offset.astype("float32")[:, None, None]
        return lambda pixels: np.tensordot(matrix, pixels.astype("float32"), 1) + offset
    build_classifier = {"spectral": build_spectral_classifier, "sklearn": build_sklearn_classifier}[peer]
    predict_classes = build_classifier(np.array(means), np.array(covariances))

    def classify_block(pixels):
        samples = pixels.reshape(len(pixels), -1).T
        classes = [
            predict_classes(samples[start : start + BATCH_SIZE] @ matrix.T + offset)
            for start in range(0, len(samples), BATCH_SIZE)
        ]
        return np.concatenate(classes).astype("uint8").reshape(1, *pixels.shape[1:])

    return classify_block


def compute_moments(window, pixels, labels):
    groups = [pixels[:, labels[0] == class_id] for class_id in np.flatnonzero(np.bincount(labels.ravel()))]
    return [(group.shape[1], group.mean(axis=1), np.cov(group)) for group in groups]


def count_confusion(window, classes, labels):
    return np.bincount((classes.astype("uint16") << 8 | labels).ravel())


def map_blocks(paths, function):
    """Call `function` in threads with each window, and with its pixels in each raster of `paths`."""
    with rasterio.open(paths[0]) as scene:
        (height, width), (block_height, block_width) = scene.shape, scene.block_shapes[0]
    block_height = max(block_height, 2**18 // block_width // block_height * block_height)
    windows = [
        Window(left, top, min(block_width, width - left), min(block_height, height - top))
        for top in range(0, height, block_height)
        for left in range(0, width, block_width)
    ]
    thread_state = threading.local()

    def process_window(window):
        if not hasattr(thread_state, "scenes"):
            thread_state.scenes = [rasterio.open(path) for path in paths]
        return function(window, *(scene.read(window=window) for scene in thread_state.scenes))

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(process_window, windows))


def main(peer, *paths):
    os.environ["GDAL_CACHEMAX"] = "64"
    with rasterio.open(paths[0]) as scene:
        profile = scene.profile
    # Direct I/O, which bypasses GDAL's block cache, is fastest except for pixel-interleaved strips.
    if profile.get("tiled") or profile.get("interleave") != "pixel":
        os.environ.update(GTIFF_DIRECT_IO="YES", GDAL_ONE_BIG_READ="YES")
    if peer == "read":  # Files of different resolutions have different windows.
        return [map_blocks([path], lambda *_: None) for path in paths]
    reductions = {"moments": compute_moments, "confusion": count_confusion}
    if peer in reductions:
        return map_blocks(paths, reductions[peer])
    scene_path, inputs, output_path = paths[0], dict(np.load(paths[1])), paths[2]
    process_block, lock = build_block_function(peer, **inputs), threading.Lock()
    band_count, dtype = (len(inputs["matrix"]), "float32") if peer == "numpy" else (1, "uint8")
    profile.update(count=band_count, dtype=dtype, compress=None)
    with rasterio.open(output_path, "w", **profile) as output:

        def write_block(window, pixels):
            result = process_block(pixels)
            with lock:
                output.write(result, window=window)

        return map_blocks([scene_path], write_block)


if __name__ == "__main__":
    main(*sys.argv[1:])
