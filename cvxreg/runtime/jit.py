"""The one way kernels are compiled: serial, without the GIL, cached on disk.

Numba's cache goes stale when a callee in another file changes, so a kernel calls only kernels of its
own file. Modules that import this one are imported inside functions, which keeps `import cvxreg` quick.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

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


@intrinsic
def prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """In a kernel: start fetching the memory of `array[index]`. It is only a hint, so any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address, number = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, number, number, number])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, number(0), number(3), number(1)])  # to be read, kept close, and not code

    return numba.void(array, index), generate
