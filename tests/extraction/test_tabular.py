import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rsfeature.extraction.tabular import assign_row_folds
from rsfeature.training.data import FOLD_COUNT


@pytest.mark.parametrize("id_step", [1, FOLD_COUNT], ids=["consecutive ids", "ids equal modulo fold count"])
@given(st.integers(0, 1000), st.integers(1, 4), st.integers(FOLD_COUNT, 20))
def test_assign_row_folds_keeps_groups_whole_and_balances_classes(id_step, seed, class_count, group_count):
    rng, max_group_size = np.random.default_rng(seed), 7
    group_sizes = rng.integers(1, max_group_size + 1, class_count * group_count)
    group_indices = rng.permutation(np.repeat(np.arange(len(group_sizes)), group_sizes))
    class_ids, group_ids = group_indices // group_count, 3 + id_step * group_indices

    folds = assign_row_folds(class_ids, group_ids)

    assert pd.Series(folds).groupby(group_ids).nunique().max() == 1
    row_counts = pd.crosstab(class_ids, folds)
    assert row_counts.columns.tolist() == list(range(FOLD_COUNT))
    assert row_counts.to_numpy().min() > 0
    assert np.ptp(row_counts.to_numpy(), axis=1).max() <= max_group_size


@pytest.mark.parametrize("group_ids", [None, np.repeat([0, 1], [18, 2])], ids=["no groups", "dominant group"])
def test_assign_row_folds_falls_back_to_consecutive_rows(group_ids):
    folds = assign_row_folds(np.zeros(20, int), group_ids)
    np.testing.assert_array_equal(folds, np.repeat(np.arange(FOLD_COUNT), 4))


@given(st.integers(0, 1000))
def test_assign_row_folds_keeps_groups_of_several_classes_whole(seed):
    class_ids, group_ids = np.random.default_rng(seed).integers([3, 12], size=(200, 2)).T
    folds = assign_row_folds(class_ids, group_ids, max_group_share=1)
    assert pd.Series(folds).groupby(group_ids).nunique().max() == 1
    assert pd.crosstab(class_ids, folds).gt(0).sum(axis=1).min() > 1
