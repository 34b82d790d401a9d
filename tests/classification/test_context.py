import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import uniform_filter
from scipy.special import softmax

import rsfeature
from rsfeature.classification.context import Context
from tests.helpers import make_three_class_scene

contexts = st.builds(Context, st.integers(1, 5), st.floats(0, 20), st.integers(1, 3))


def make_random_scores(height, width, seed=0):
    return np.random.default_rng(seed).normal(0, 8, (4, height, width)).astype(np.float32)


@given(contexts, st.integers(1, 20), st.integers(1, 140))
def test_smoothing_matches_reference_mean_field(context, height, width):
    scores = make_random_scores(height, width)
    unary = beliefs = 24**2 / (24 + 0.35 * (scores.max(axis=0) - scores.astype(float)))
    for _ in range(context.rounds):
        means = uniform_filter(softmax(beliefs, axis=0), 2 * context.radius + 1, mode="constant", axes=(1, 2))
        beliefs = unary + context.strength * means
    np.testing.assert_allclose(context.smooth_scores(scores), beliefs, atol=1e-3)


@given(contexts, st.integers(0, 30), st.integers(0, 120), st.integers(1, 70))
def test_block_with_halo_equals_whole_scene_exactly(context, top, left, size):
    scores, halo = make_random_scores(40, 150), context.halo
    scores[:, np.random.default_rng(1).random((40, 150)) < 0.1] = np.nan
    y, x = max(top - halo, 0), max(left - halo, 0)
    block_result = context.smooth_scores(scores[:, y : top + size + halo, x : left + size + halo])
    scene_result = context.smooth_scores(scores)
    assert np.array_equal(np.isnan(scene_result), np.isnan(scores))
    np.testing.assert_array_equal(
        block_result[:, top - y :, left - x :][:, :size, :size], scene_result[:, top:, left:][:, :size, :size]
    )


@pytest.mark.parametrize("normal", [(0, 1), (1, 0), (1, 1)])
def test_smoothing_does_not_cross_missing_pixels(normal):
    distance = np.tensordot(normal, np.indices((30, 30)) - 15, 1)
    scores = np.where(distance == 0, np.nan, make_random_scores(30, 30))
    changed = np.where(distance > 0, make_random_scores(30, 30, seed=1), scores)
    smooth_scores = Context(3, 12.0, 3).smooth_scores
    assert np.array_equal(smooth_scores(scores)[:, distance < 0], smooth_scores(changed)[:, distance < 0])


def test_context_reduces_error_and_preserves_distinct_thin_line():
    scene, labels = make_three_class_scene(64, 64, noise=700)
    scene[:, 20], labels[20] = np.random.default_rng(0).normal(20_000, 50, (4, 64)), 4
    model = rsfeature.train(scene, labels)
    classes = model.classify(scene, context=True)
    assert np.mean(classes != labels) < np.mean(model.classify(scene) != labels) / 4
    assert (classes[20] == 4).all()
    assert model.validation.context_error < model.validation.error
    for block_size in 16, 32:
        assert np.array_equal(model.classify(scene, context=True, block_size=block_size), classes)


def test_context_is_disabled_without_spatial_correlation():
    scene, labels = make_three_class_scene(64, 64, noise=700)
    permutation = np.random.default_rng(0).permutation(labels.size).reshape(labels.shape)
    model = rsfeature.train(scene.reshape(4, -1)[:, permutation], labels.ravel()[permutation])
    assert model.context.halo == 0


@pytest.mark.parametrize(("name", "value"), [("radius", 12), ("strength", np.nan), ("rounds", 0)])
def test_context_error_names_invalid_field_and_value(name, value):
    with pytest.raises(rsfeature.RsfeatureError, match=rf"context\.{name} must be in .*; got {value}"):
        Context(**{name: value})
