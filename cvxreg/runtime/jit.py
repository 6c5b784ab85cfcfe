"""The one way kernels are compiled: serial, without the GIL, cached on disk.

A kernel may call those of its own folder. Modules that import this one are imported inside functions, which
keeps `import cvxreg` quick.
"""

import hashlib
from collections.abc import Callable
from functools import cache
from importlib import resources
from typing import Any, get_args, get_type_hints
from weakref import WeakKeyDictionary

import numba
from llvmlite import binding, ir
from numba.core import cgutils, compiler
from numba.extending import as_numba_type, get_cython_function_address, intrinsic

# Kernels allocate nothing, so reference counting (_nrt) is off: it would dominate their small calls.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
_VECTORISED = {"fastmath": {"reassoc", "contract"}}


@cache
def _version(package: str) -> str:
    sources = sorted(file.read_bytes() for file in resources.files(package).iterdir() if file.name.endswith(".py"))
    return hashlib.sha256(b"".join(sources)).hexdigest()[:8]


def _inner(function: Callable[..., Any], **options: Any) -> Any:
    """Called only by kernels, which carry its code into their own cache."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS, **options)(function)


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    if function.__name__.startswith("_"):
        return _inner(function, **options)
    # Numba notices changes to the kernel's own file only. It names the cache after this, which covers the folder.
    function.__qualname__ += "_" + _version(function.__module__.rpartition(".")[0])
    try:
        return numba.njit(cache=True, **_OPTIONS, **options)(function)
    except RuntimeError:  # no cache folder is writable
        return numba.njit(**_OPTIONS, **options)(function)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile with IEEE arithmetic exactly as written. A name with a leading underscore is for kernels only."""
    return _compile(function)


def vector_kernel(function: Callable[..., Any]) -> Any:
    """Compile with sums reordered and fused, so that they vectorise. Infinities keep their meaning."""
    return _compile(function, **_VECTORISED)


def subroutine(function: Callable[..., Any], *, inline: bool = False) -> Any:
    """A part of a `vector_kernel`, which returns numbers of the types that it is annotated with.

    It is built into the kernel that calls it. As a kernel of its own it would be optimised and turned into machine
    code again with each caller above it, which for a deep tree of calls takes as long as all the rest.
    """
    hint = get_type_hints(function)["return"]
    result = numba.types.Tuple([*map(as_numba_type, get_args(hint))]) if get_args(hint) else as_numba_type(hint)
    flags, built = compiler.Flags(), WeakKeyDictionary[Any, dict[Any, Any]]()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.error_model, flags.nrt, flags.fastmath, flags.forceinline = "numpy", False, _VECTORISED["fastmath"], inline

    @intrinsic
    def call(typing_context: Any, *given: Any) -> Any:
        own = result(*map(numba.types.unliteral, given))

        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            library = context.active_code_library
            if own not in (known := built.setdefault(library, {})):
                known[own] = compiler.compile_extra(
                    typing_context, context, function, own.args, own.return_type, flags, {}, library
                ).fndesc
                library.get_function(known[own].mangled_name).linkage = "linkonce_odr"  # dropped if inlined
            return context.call_internal(builder, known[own], own, cgutils.unpack_tuple(builder, arguments[0]))

        return own.return_type(numba.types.StarArgTuple.from_types(given)), generate

    return call


def inlined(function: Callable[..., Any]) -> Any:
    """A `subroutine` that is copied into its callers. A call passes each array as seven words or more, which is a
    large part of a step that takes a hundred nanoseconds.
    """
    return subroutine(function, inline=True)


def blas(name: str) -> Any:
    """One of SciPy's BLAS routines, which a kernel calls with a tuple of arrays, numbers and letters as bytes."""
    symbol = f"cvxreg_{name}"  # by name, since a kernel that holds an address cannot be cached
    binding.add_symbol(symbol, get_cython_function_address("scipy.linalg.cython_blas", name))

    @intrinsic
    def call(typing_context: Any, kinds: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            addresses = [
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, numba.types.Array)
                else cgutils.alloca_once_value(builder, value)  # little-endian, so it reads as an int32 too
                for kind, value in zip(kinds, cgutils.unpack_tuple(builder, arguments[0]))
            ]
            kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(addresses))
            routine = cgutils.get_or_insert_function(builder.module, kind, symbol)
            builder.call(routine, [builder.bitcast(address, cgutils.voidptr_t) for address in addresses])

        return numba.void(kinds), generate

    return call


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
