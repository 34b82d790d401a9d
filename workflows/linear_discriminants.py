"""Le's comparison (1998) of the nearest-mean rule with both forms of linear discriminant analysis.

Plot the decision regions, classify the four test vectors, and measure the training and held-out error of each
rule. The report's points are not published, so these are sampled around its means.

    python workflows/linear_discriminants.py OUTPUT_DIRECTORY
"""

import sys
from pathlib import Path

import dask
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import rsfeature

MEANS = np.array([[-2, 2], [2, -2]])
COVARIANCES = np.array([[[12, -4], [-4, 2]], [[7, -0.5], [-0.5, 1.5]]])
TEST_VECTORS = np.array([[-1, -1], [0, 0], [0.5, 0.5], [0.5, -0.5]])
METHODS = {"original space": "none", "class-independent": "lda", "class-dependent": "lda-per-class"}
GRID_COORDINATES = np.linspace(-12, 12, 361)


def sample_points(point_count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a (2, class, point) scene whose two rows have exactly `MEANS`, and its labels."""
    noise = np.random.default_rng(seed).normal(size=(2, point_count, 2)) @ np.linalg.cholesky(COVARIANCES).mT
    points = noise - noise.mean(axis=1, keepdims=True) + MEANS[:, None]
    return points.transpose(2, 0, 1), np.repeat([[1], [2]], point_count, axis=1)


def evaluate_method(method: str) -> tuple[dict[str, float], np.ndarray]:
    """Return the classes of the test vectors and the errors of `method`, and its decision regions."""
    points, labels = sample_points(100, seed=0)
    test_points, test_labels = sample_points(20_000, seed=1)
    model = rsfeature.train(points, labels, method=method, rule="nearest-mean", regularize="none", k=1)
    # The test vectors and the grid may fail the unit check, and (0, 0) is a valid vector, not fill.
    options = {"force": True, "nodata": "none"}
    class_ids = model.classify(TEST_VECTORS.T[:, None], **options)[0]
    row = {f"({x:g}, {y:g})": class_id for (x, y), class_id in zip(TEST_VECTORS, class_ids, strict=True)}
    row["training error"] = np.mean(model.classify(points) != labels)
    row["held-out error"] = np.mean(model.classify(test_points) != test_labels)
    return row, model.classify(np.array(np.meshgrid(GRID_COORDINATES, GRID_COORDINATES)), **options)


def main(output_directory: Path) -> None:
    output_directory.mkdir(parents=True, exist_ok=True)
    rows, regions = zip(*dask.compute(*map(dask.delayed(evaluate_method), METHODS.values())), strict=True)
    table = pd.DataFrame(rows, index=pd.Index(METHODS, name="rule"))
    table.to_csv(output_directory / "rules.csv")
    print(table.round(4).to_string())

    points, labels = sample_points(100, seed=0)
    figure = Figure(figsize=(12, 4.2), layout="constrained")
    for axes, name, region in zip(figure.subplots(1, 3), METHODS, regions, strict=True):
        axes.pcolormesh(GRID_COORDINATES, GRID_COORDINATES, region, cmap="coolwarm", vmin=-1, vmax=4)
        axes.scatter(*points, c=labels, cmap="coolwarm", s=8)
        axes.scatter(*TEST_VECTORS.T, color="black", marker="x")
        axes.set(title=name, aspect="equal")
    figure.savefig(output_directory / "regions.png", dpi=100)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__))
