"""Mean per-class error on held-out fields, tiles and blocks, compared with a forest, LightGBM and an SVM.

    RSFEATURE_TEST_DATA=DIR python -m benchmarks.accuracy [SCENE...] [--seeds N...] [--cache DIR]

Each seed gives two splits, one per half. The exit status is 1 if a target is missed.
"""

import argparse
import os
import sys
import warnings
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from scipy import ndimage
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from threadpoolctl import threadpool_limits

import rsfeature
from benchmarks.splits import SPLITTERS, generate_splits, sample_labels
from rsfeature.sklearn import GaussianClassifier

MAX_PEER_PIXELS = 3000  # training pixels of one class
WINDOW_SIZES = 3, 7  # of the local means
PEERS = ["forest", "LightGBM", "SVM"]
LOCAL_PEERS = [f"{name}, local means" for name in PEERS]
MEAN_SCENES = list(SPLITTERS)[:6]  # The others are nearly separable, or are time series.


def compute_error(classes, test_labels):
    """Return the mean per-class error of the (y, x) `classes`, in percent."""
    return 100 * (1 - balanced_accuracy_score(test_labels[test_labels > 0], classes[test_labels > 0]))


def compute_calibration_error(classes, confidence, test_labels):
    """Return the expected calibration error over 15 equal-width bins, in percentage points."""
    confidence, is_correct = confidence[test_labels > 0], (classes == test_labels)[test_labels > 0]
    gaps = np.bincount((confidence * 15).clip(0, 14).astype(int), confidence - is_correct)
    return 100 * np.abs(gaps).sum() / len(is_correct)


def append_local_means(cube):
    """Append each band's mean over the valid pixels in windows of `WINDOW_SIZES`."""
    values, weights = np.nan_to_num(cube), np.isfinite(cube).astype("f4")
    means = [
        ndimage.uniform_filter(values, size, axes=(1, 2)) / ndimage.uniform_filter(weights, size, axes=(1, 2))
        for size in WINDOW_SIZES
    ]
    return np.concatenate([cube, *means])


def evaluate_peer(name, cube, training_labels, test_labels):
    """Return the error of one of `PEERS` with equal priors."""
    training_labels, classes = sample_labels(training_labels, MAX_PEER_PIXELS), np.zeros_like(test_labels)
    x, y = cube[:, training_labels > 0].T, training_labels[training_labels > 0]
    test_x = cube[:, test_labels > 0].T
    if name == "forest":  # Dividing the votes by the class sizes is more accurate than class weights.
        ids, pixel_counts = np.unique(y, return_counts=True)
        votes = RandomForestClassifier(200, random_state=0).fit(x, y).predict_proba(test_x)
        classes[test_labels > 0] = ids[(votes / pixel_counts).argmax(axis=1)]
    else:
        boosting = LGBMClassifier(class_weight="balanced", n_jobs=1, random_state=0, verbose=-1)
        svm = make_pipeline(StandardScaler(), SVC(C=10, class_weight="balanced"))
        classes[test_labels > 0] = (svm if name == "SVM" else boosting).fit(x, y).predict(test_x)
    return compute_error(classes, test_labels)


def evaluate_peers(split, memory):
    """Return the error of each peer. The joblib `memory` caches them."""
    cubes = {"": split.cube} | ({} if split.is_table else {", local means": append_local_means(split.cube)})
    return {
        name + suffix: memory.cache(evaluate_peer)(name, cube, split.training_labels, split.test_labels)
        for suffix, cube in cubes.items()
        for name in PEERS
    }


def evaluate_rsfeature(split):
    """Return the errors of the default model, and the error that its training estimated."""
    if split.is_table:
        rows, is_training = split.cube[:, 0].T, split.training_labels[0] > 0
        groups = None if split.groups is None else split.groups[is_training]
        estimator = GaussianClassifier("auto").fit(
            rows[is_training], split.training_labels[0, is_training], groups
        )
        model = estimator.model_
        maps = {"default": (estimator.predict(rows)[None], estimator.predict_proba(rows).max(axis=1)[None])}
    else:
        model = rsfeature.train(split.cube, split.training_labels)
        contexts = {"default": False, "--context": True}
        maps = {
            name: model.classify(split.cube, context=contexts[name], confidence=True) for name in contexts
        }
    metrics = {"default, cross-validated": 100 * model.validation.error}
    for name, (classes, confidence) in maps.items():
        metrics[name] = compute_error(classes, split.test_labels)
        metrics[f"{name}, calibration error"] = compute_calibration_error(
            classes, confidence, split.test_labels
        )
    return metrics


def list_targets(table):
    """Yield the name, the value and the upper limit of each target that the scenes of `table` cover."""
    for scene, errors in table.items():
        yield f"{scene}: default", errors["default"], errors[["forest", "LightGBM"]].min() + 0.5
    if set(MEAN_SCENES) <= set(table):
        means = table[MEAN_SCENES].mean(axis=1)
        yield "mean: default", means["default"], 0.85 * means[PEERS].min()
        yield "mean: --context", means["--context"], 0.8 * means[LOCAL_PEERS].min()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*", default=SPLITTERS, help=f"any of {', '.join(SPLITTERS)}")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2], help="the seeds of the splits")
    parser.add_argument("--cache", help="a directory that caches the peers' results")
    arguments = parser.parse_args()
    data_directory = Path(os.environ["RSFEATURE_TEST_DATA"])
    memory, columns = joblib.Memory(arguments.cache, verbose=0), {}
    for name in arguments.scenes:
        splits = generate_splits(name, data_directory, arguments.seeds)
        columns[name] = pd.DataFrame(
            evaluate_rsfeature(split) | evaluate_peers(split, memory) for split in splits
        )
    table = pd.DataFrame({name: runs.mean() for name, runs in columns.items()})
    print(table.assign(mean=table.filter(MEAN_SCENES).mean(axis=1)).round(1).to_string(), end="\n\n")
    targets = list(list_targets(table))
    for name, value, limit in targets:
        print(f"{'MISSED' if value > limit else 'met'}: {name}: {value:.1f}, limit {limit:.1f}")
    return int(any(value > limit for _, value, limit in targets))


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        sys.exit(main())
