"""Compile kernels on first use, and keep the machine code on disk.

Numba's own cache raises on a truncated file or with no writable folder, and runs stale code when a function
in another file changes. This one is keyed by every kernel's source, and checksummed.
"""

import hashlib
import logging
import os
import pickle
import sys
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from tastemaker.kernels.cpu import SIMD

Function = TypeVar("Function", bound=Callable[..., Any])

# Without Numba's runtime a kernel cannot allocate, and pays for no reference counting.
_OPTIONS = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: Function) -> Function:
    """A serial function that Python calls and that releases the GIL. The caller allocates every array."""
    dispatcher = numba.njit(nogil=True, **_OPTIONS)(function)
    dispatcher._cache = _DiskCache(function)
    return cast(Function, dispatcher)


def part(function: Function) -> Function:
    """A piece of a kernel, compiled into each kernel that calls it."""
    return cast(Function, register_jitable(forceinline=True, **_OPTIONS)(function))


def vectorised(function: Function) -> Function:
    """A piece of a kernel whose sums may be reordered, so that its loops use vector instructions."""
    fastmath = {"reassoc", "nsz", "nnan"}
    return cast(Function, register_jitable(fastmath=fastmath, **_OPTIONS)(function))


class _DiskCache(caching.NullCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        self.name = f"{function.__module__}.{function.__qualname__}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            stored = zlib.decompress(self._path(signature, context).read_bytes())
        except (OSError, zlib.error):
            _announce_compiling()
            return None
        rtsys.initialize(context)
        return compiler.CompileResult._rebuild(context, *pickle.loads(stored))

    def save_overload(self, signature: Any, result: Any) -> None:
        with suppress(OSError):  # The next run compiles again.
            path = self._path(signature, result.target_context)
            with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
                draft.write(zlib.compress(serialize.dumps(result._reduce())))
            Path(draft.name).replace(path)

    def _path(self, signature: Any, context: Any) -> Path:
        key = (_sources_digest(), str(signature), context.codegen().magic_tuple(), SIMD.name)
        versions = (numba.__version__, sys.version)
        return _folder() / f"{self.name}-{hashlib.sha256(repr((key, versions)).encode()).hexdigest()[:24]}"


@cache
def _sources_digest() -> str:
    sources = sorted(Path(__file__).parent.glob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()


@cache
def _folder() -> Path:
    """The first cache folder that is writable and ours alone: what it holds is executed."""
    for parent in (
        numba.config.CACHE_DIR,
        os.environ.get("XDG_CACHE_HOME"),
        "~/.cache",
        tempfile.gettempdir(),
    ):
        if parent:
            with suppress(OSError, RuntimeError):
                folder = Path(parent).expanduser() / f"tastemaker-kernels-{os.getuid()}"
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                status = folder.lstat()
                if status.st_uid == os.getuid() and not status.st_mode & 0o022 and os.access(folder, os.W_OK):
                    return folder
    raise PermissionError("no folder can hold the kernel cache")


@cache
def _announce_compiling() -> None:
    logging.getLogger("tastemaker").warning("Compiling kernels for this CPU. Later runs reuse them.")
