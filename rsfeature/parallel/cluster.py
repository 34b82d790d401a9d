"""Run task graphs on dask.distributed."""

import contextlib
import logging
from concurrent.futures import CancelledError
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import distributed
from dask.task_spec import Task

from rsfeature.errors import RsfeatureError
from rsfeature.parallel.runner import ProgressLogger, Runner, TaskKey
from rsfeature.storage.gdal_scope import clear_remote_cache

log = logging.getLogger(__name__)


def connect_client(scheduler: str | None) -> contextlib.AbstractContextManager[distributed.Client | None]:
    """Connect to `scheduler`, an address or a scheduler file. For None, yield the active client or None."""
    if scheduler is None:
        try:
            return contextlib.nullcontext(distributed.default_client())
        except ValueError:
            return contextlib.nullcontext()
    is_file = Path(scheduler).is_file()
    if not is_file and ":" not in scheduler:
        raise RsfeatureError(
            f"There is no scheduler file {scheduler}. Start the scheduler, or set --scheduler to HOST:PORT."
        )
    arguments: dict[str, Any] = {"scheduler_file" if is_file else "address": str(scheduler)}
    try:
        return distributed.Client(**arguments, set_as_default=False)
    except (OSError, ValueError) as error:
        message = f"Cannot connect to the scheduler: {error}. Check --scheduler, and that it is running."
        raise RsfeatureError(message) from error


@dataclass(frozen=True, kw_only=True)
class ClusterRunner(Runner):
    """Runs tasks on the workers of a cluster, which read the inputs and write the outputs themselves."""

    client: distributed.Client
    shares_memory: ClassVar[bool] = False

    @classmethod
    def from_client(cls, client: distributed.Client) -> Self:
        """Create a runner whose `worker_count` is the number of worker threads of `client`."""
        client.run(clear_remote_cache, on_error="ignore")  # workers outlive a command
        thread_count = sum(client.nthreads().values())
        if not thread_count:
            log.info("Waiting for the cluster's first worker.")
        # More workers may still be queued, so assume more than 0 or 1 threads.
        return cls(max(thread_count, 2) if thread_count else 8, client=client)

    def compute(self, graph: dict, keys: list[TaskKey], title: str, killed_result: Any = None) -> list[Any]:
        task_keys = [key for key, node in graph.items() if isinstance(node, Task)]
        if not task_keys:
            return []
        progress, results = ProgressLogger(title, len(task_keys)), dict.fromkeys(keys)
        pending = {future.key: future for future in self.client.get(graph, task_keys, sync=False)}
        try:
            for batch in distributed.as_completed(pending.values(), loop=self.client.loop).batches():
                futures_to_gather = {}
                for future in batch:
                    if killed_result is not None and _has_killed_workers(future):
                        results[future.key] = killed_result
                    elif future.key in results or future.status != "finished":
                        futures_to_gather[future.key] = future
                results.update(self.client.gather(futures_to_gather))
                # A result that was gathered and released is not recomputed when its worker terminates.
                for future in batch:
                    pending.pop(future.key).release()
                progress.advance(len(batch))
        except distributed.KilledWorker as error:
            message = "A task terminated several workers (KilledWorker). Raise the workers' memory limit."
            raise RsfeatureError(message) from error
        except CancelledError as error:
            message = "The connection to the scheduler was lost. Restart it, and run the same command again."
            raise RsfeatureError(message) from error
        finally:
            for future in pending.values():
                future.release()
        return [results[key] for key in keys]


def _has_killed_workers(future: distributed.Future) -> bool:
    return future.status == "error" and isinstance(future.exception(), distributed.KilledWorker)
