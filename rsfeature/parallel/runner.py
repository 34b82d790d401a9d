"""Build Dask graphs of independent tasks, and run them on a thread pool."""

import functools
import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, ClassVar
from uuid import uuid4

import dask.threaded
from dask.task_spec import DataNode, Task, TaskRef

type TaskKey = tuple[str, int]

log = logging.getLogger("rsfeature.progress")
_thread_state = threading.local()


def raise_if_cancelled() -> None:
    """Raise `CancelledError` if the runner's stop event is set. A long task calls this once per block."""
    if hasattr(_thread_state, "stop_event") and _thread_state.stop_event.is_set():
        raise CancelledError


@dataclass(frozen=True)
class Runner:
    """Runs tasks on threads. For `ClusterRunner`, functions and items must pickle and tasks be idempotent."""

    worker_count: int = 1
    shares_memory: ClassVar[bool] = True

    def map[Item, Result](
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        title: str = "",
        killed_result: Result | None = None,
    ) -> list[Result]:
        """Return `function(item)` for all `items`, one task per item, logging progress under `title`.

        `killed_result`, unless None, replaces the result of a task that repeatedly terminates its worker.
        """
        if self.shares_memory and len(items) == 1:  # a new thread would have to reopen PROJ's database
            return [function(items[0])]
        return self.compute(*_build_graph(function, items), title, killed_result)

    def map_reduce[Item, Result](
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        merge: Callable[[Result, Result], Result],
        title: str = "",
    ) -> Result:
        """Apply `map`, then `merge` adjacent results in a binary tree that depends only on `len(items)`."""
        graph, keys = _build_graph(function, items)
        name = f"merge-{uuid4().hex}"

        def add_merge_tasks(keys: list[TaskKey]) -> TaskKey:
            if len(keys) == 1:
                return keys[0]
            children = add_merge_tasks(keys[: len(keys) // 2]), add_merge_tasks(keys[len(keys) // 2 :])
            key = name, len(graph)
            graph[key] = Task(key, merge, *map(TaskRef, children))
            return key

        return self.compute(graph, [add_merge_tasks(keys)], title)[0]

    def compute(self, graph: dict, keys: list[TaskKey], title: str, killed_result: Any = None) -> list[Any]:
        """Return the results of `keys` in `graph`. No task is still running when this returns or raises."""
        if not keys:
            return []
        progress = ProgressLogger(title, sum(isinstance(node, Task) for node in graph.values()))
        callbacks = None, None, None, lambda *_: progress.advance(), None  # the fourth is Dask's `posttask`
        stop_event = threading.Event()
        initialize_thread = functools.partial(setattr, _thread_state, "stop_event", stop_event)
        with ThreadPoolExecutor(self.worker_count, initializer=initialize_thread) as pool:
            try:
                return list(dask.threaded.get(graph, keys, pool=pool, callbacks=[callbacks]))
            finally:
                stop_event.set()


def _build_graph[Item](function: Callable[[Item], Any], items: Sequence[Item]) -> tuple[dict, list[TaskKey]]:
    """Return a graph with one task per item, and the keys of those tasks.

    `function` may reference a model, so it is a separate node, which is transferred once per worker.
    """
    token = uuid4().hex
    function_key = f"function-{token}"
    graph: dict = {function_key: DataNode(function_key, function)}
    # Dask starts equal tasks in descending order of their keys as text. Adjacent items share decoded tiles.
    keys = [(f"rsfeature-{token}", 10**9 - 1 - index) for index in range(len(items))]
    for key, item in zip(keys, items, strict=True):
        # Bind `item` with partial, or Dask would search a tuple or list for references to other tasks.
        graph[key] = Task(key, functools.partial(_apply_function, item), TaskRef(function_key))
    return graph, keys


def _apply_function[Item, Result](item: Item, function: Callable[[Item], Result]) -> Result:
    return function(item)


class ProgressLogger:
    """Logs the number of finished tasks. A record has `progress = (title, finished_count, total_count)`."""

    def __init__(self, title: str, total_count: int) -> None:
        self.title, self.finished_count, self.total_count = title, 0, total_count
        self.advance(0)

    def advance(self, task_count: int = 1) -> None:
        """Add `task_count` finished tasks, and log the state unless `title` is empty."""
        self.finished_count += task_count
        if self.title and self.total_count:
            state = self.title, self.finished_count, self.total_count
            log.info("%s: %d of %d", *state, extra={"progress": state})
