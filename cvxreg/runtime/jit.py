"""The one way kernels are compiled: serial, without the GIL, cached on disk.

Numba's cache goes stale when a callee in another file changes, so a kernel calls only kernels of its
own file. Modules that import this one are imported inside functions, which keeps `import cvxreg` quick.
"""

from collections.abc import Callable
from typing import Any

import numba

# Kernels allocate nothing, so reference counting (_nrt) is off: it would dominate their small calls.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    if function.__name__.startswith("_"):  # called only by kernels, which carry its code into their own cache
        return numba.njit(no_cpython_wrapper=True, **_OPTIONS, **options)(function)
    try:
        return numba.njit(cache=True, **_OPTIONS, **options)(function)
    except RuntimeError:  # no cache folder is writable
        return numba.njit(**_OPTIONS, **options)(function)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile with IEEE arithmetic exactly as written."""
    return _compile(function)


def vector_kernel(function: Callable[..., Any]) -> Any:
    """Compile with sums reordered and fused, so that they vectorise. Infinities keep their meaning."""
    return _compile(function, fastmath={"reassoc", "contract"})
