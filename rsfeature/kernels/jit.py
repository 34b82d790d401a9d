"""The `kernel` decorator, with a disk cache that is safe for concurrent processes.

Numba's default cache names its files through an index file, which has a race between processes; it does not
detect edits to callees in other files; and it raises when no cache directory is writable.
"""

import contextlib
import functools
import hashlib
import logging
import pickle
import re
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

# Numba has no public API to replace its cache, or to initialise its runtime without its compiler.
from numba.core import caching
from numba.core.runtime import rtsys


@functools.cache
def _compute_source_digest(module_name: str) -> str:
    """Hash the source of a kernel module and, recursively, of the kernel modules that it imports."""
    source = (Path(__file__).parent / f"{module_name}.py").read_text(encoding="utf-8")
    imported = re.findall(r"^from rsfeature\.kernels\.(\w+) import", source, re.MULTILINE)
    return hashlib.sha256("".join([source, *map(_compute_source_digest, imported)]).encode()).hexdigest()


@functools.cache
def _log_compilation_once() -> None:
    logging.getLogger(__name__).info("Compiling kernels for this processor. Later runs use the cache.")


class _PerSignatureCache(caching.FunctionCache):
    """One file per signature, named by a hash of the source, the Numba version and the target CPU."""

    def _build_path(self, signature: Any, codegen: Any) -> Path:
        source_digest = _compute_source_digest(self._py_func.__module__.rpartition(".")[2])
        key = repr((source_digest, numba.__version__, self._index_key(signature, codegen)))
        name = f"{self._impl.filename_base}.{hashlib.sha256(key.encode()).hexdigest()[:24]}.nbc"
        return Path(self.cache_path, name)

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Load cached code without refreshing `context`, which would import Numba's compiler and SciPy."""
        try:
            content = self._build_path(signature, context.codegen()).read_bytes()
            payload = pickle.loads(content)
        except OSError, EOFError, pickle.UnpicklingError:
            _log_compilation_once()
            return None
        if b"NRT_" in content:  # Numba compiles its runtime in every process, and few kernels call it
            rtsys.initialize(context)
        return self._impl.rebuild(context, payload)

    def _save_overload(self, signature: Any, compiled: Any) -> None:
        if not self._impl.check_cachable(compiled):
            return
        path = self._build_path(signature, compiled.codegen)
        temporary_path = path.with_suffix(f".{uuid.uuid4().hex}")
        with contextlib.suppress(OSError):
            temporary_path.write_bytes(pickle.dumps(self._impl.reduce(compiled)))
            temporary_path.replace(path)


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Decorate a `function` of this package to compile on first use. `options` are passed to `numba.njit`."""
    if function is None:
        return functools.partial(kernel, **options)
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with contextlib.suppress(RuntimeError):  # no cache directory is writable: compile in every process
        dispatcher._cache = _PerSignatureCache(function)
    return dispatcher
