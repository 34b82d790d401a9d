from types import SimpleNamespace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from rsfeature.options import RunOptions
from rsfeature.parallel.factory import create_thread_runner
from rsfeature.prediction.block_plan import MAX_BLOCK_VALUES, BlockPlan

sides = st.integers(1, 60_000)


def make_scene(height, width, tile_shape):
    return SimpleNamespace(grid=SimpleNamespace(height=height, width=width), tile_shape=tile_shape)


@settings(max_examples=100)
@given(*[st.integers(1, 90)] * 4, st.integers(1, 40), st.integers(1, 5))
def test_tasks_contain_every_pixel_once(height, width, rows, columns, block_size, worker_count):
    plan = BlockPlan.from_scene(make_scene(height, width, (rows, columns)), 100_000, block_size)
    visit_counts = np.zeros((height, width), int)
    for blocks in plan.split_into_tasks(worker_count):
        for index in blocks:
            visit_counts[plan.get_window(index).toslices()] += 1
    assert (visit_counts == 1).all()


@settings(max_examples=300)
@given(sides, sides, sides, sides, st.integers(1, 500), st.integers(0, 12))
def test_block_size_is_bounded_for_any_tile_shape(height, width, rows, columns, values_per_pixel, halo):
    plan = BlockPlan.from_scene(make_scene(height, width, (rows, columns)), values_per_pixel, halo=halo)
    assert plan.block_height * plan.block_width * values_per_pixel <= 1.2 * MAX_BLOCK_VALUES


@given(sides, sides, st.integers(1, 500), st.integers(1, 64))
def test_enlarge_blocks_leaves_several_blocks_per_worker(height, width, values_per_pixel, worker_count):
    plan = BlockPlan.from_scene(make_scene(height, width, (1, width)), values_per_pixel)
    enlarged = plan.enlarge_blocks(worker_count)
    assert plan.block_height <= enlarged.block_height <= height
    assert worker_count == 1 or len(enlarged) >= min(len(plan), 2 * worker_count)


def test_blocks_align_with_stored_tiles_and_strips():
    tiled = BlockPlan.from_scene(make_scene(10980, 10980, (256, 256)), 12)
    assert tiled.block_height % 256 == tiled.block_width % 256 == 0
    assert BlockPlan.from_scene(make_scene(10980, 10980, (1, 10980)), 12).block_width == 10980


def test_blocks_of_one_stored_tile_are_consecutive_and_in_one_task():
    plan = BlockPlan.from_scene(make_scene(5000, 4500, (1024, 1024)), 360)
    tiles_by_task = [
        {(window.row_off // 1024, window.col_off // 1024) for window in map(plan.get_window, blocks)}
        for blocks in plan.split_into_tasks(4)
    ]
    assert plan.block_height < 1024
    assert [tile for tiles in tiles_by_task for tile in sorted(tiles)] == list(np.ndindex(5, 5))


def test_thread_runner_respects_slurm_allocation(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert create_thread_runner(RunOptions()).worker_count == 1
