"""The decorators that compile bide's functions with Numba, and the key of their cache.

Compiled code never allocates: it works in arrays that its Python caller made. Numba's reference
counting is therefore turned off, which saves an atomic operation per array on every call.

Numba notices a change only in the file of the function that it caches, and not in a callee or a
constant from another file. So bide names its cache folder after a hash of all compiled sources,
which are the modules that import this one or Numba. Every function and constant that compiled
code reads must be defined in such a module.
"""

import functools
import hashlib
import operator
import os
import re
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba._dispatcher import compute_fingerprint
from numba.core import cgutils
from numba.extending import intrinsic, overload, register_jitable

from bide.runtime.compile_cache import caching_in
from bide.runtime.linking import CompactCompiler, InliningCompiler, InnerCompiler

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
INLINING_OPTIONS = _OPTIONS | {"pipeline_class": InliningCompiler}
_PACKAGE = Path(__file__).parents[1]
_IMPORTS_COMPILER = re.compile(
    rb"^[ \t]*(?:from|import) (?:[^\n(]*\([^)]*|[^\n]*)\b(?:compiled|numba)\b", re.MULTILINE
)
"""Matches any import of this module or of Numba: absolute, relative, renamed or in brackets."""

_entry_points: dict[tuple[Any, ...], Any] = {}


def kernel(function: Function) -> Function:
    """Compile a function on first use, for calls from Python or from other kernels.

    A kernel releases the GIL while it runs.
    """
    return cast(Function, cached(function, numba.njit, nogil=True, **_OPTIONS))


def inlined(function: Function) -> Function:
    """Compile a function into each kernel that calls it. Called from Python, it runs as Python."""
    _require_in_cache_key(function)
    return cast(Function, register_jitable(**INLINING_OPTIONS)(function))


def outlined(function: Function) -> Function:
    """Like `inlined`, but all calls share one copy, which compiles faster for a long function."""
    _require_in_cache_key(function)
    return cast(Function, register_jitable(pipeline_class=InnerCompiler, **_OPTIONS)(function))


def compact(function: Function) -> Function:
    """Like `outlined`, but optimized for size, and never inlined merely because its caller is.

    It suits long functions with many short loops, which are not worth vectorizing. The model of a
    Slurm site compiles five times as fast with it.
    """
    _require_in_cache_key(function)
    return cast(Function, register_jitable(pipeline_class=CompactCompiler, **_OPTIONS)(function))


def left_out_of(view_type: type, result: Any = None) -> Callable[[Function], Function]:
    """Like `inlined`, but the function only returns `result` if it is given this type of view.

    Nothing that it calls is then compiled.
    """

    def decorate(function: Function) -> Function:
        def choose(view: Any, *_: Any) -> Any:
            return (lambda view, *_: result) if view.instance_class is view_type else function

        _require_in_cache_key(function)
        overload(function, jit_options=INLINING_OPTIONS, strict=False)(choose)
        return function

    return decorate


@intrinsic  # type: ignore[untyped-decorator]
def item(_: Any, array: Any, index: Any) -> Any:
    """Return `array[index]` for an index that is not negative, without a test for that."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return context.get_function(operator.getitem, signature)(builder, arguments)

    return array.dtype(array, numba.uintp), generate


@intrinsic  # type: ignore[untyped-decorator]
def either(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Choose between two integers without a branch, for a condition that the CPU cannot foresee."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        choice = builder.select(*arguments)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return numba.int64(numba.boolean, numba.int64, numba.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def move_within(_: Any, array: Any, first: Any, count: Any, by: Any) -> Any:
    """Move `count` items from index `first` on by `by` places, with C's memmove.

    That is quicker than a loop both to compile and to run.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        items, begin, number, offset = arguments
        items = context.make_array(array)(context, builder, items)
        source, target = begin, builder.add(begin, offset)
        if context.enable_boundscheck:
            for index in (source, target):
                end = builder.add(index, builder.sub(number, number.type(1)))
                cgutils.do_boundscheck(context, builder, index, items.nitems)
                cgutils.do_boundscheck(context, builder, end, items.nitems)
        ends = (builder.gep(items.data, [index]) for index in (target, source))
        cgutils.raw_memmove(builder, *ends, number, context.get_abi_sizeof(items.data.type.pointee))

    return numba.void(array, numba.intp, numba.intp, numba.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Ask the CPU to load `array[index]` into its cache. The index may be out of bounds."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for_reading, keep_in_all_levels, data_cache = map(cgutils.int32_t, (0, 3, 1))
        builder.call(hint, [address, for_reading, keep_in_all_levels, data_cache])

    return numba.void(array, numba.intp), generate


def bound(function: Function, *example: Any) -> Function:
    """Return a kernel's machine code for arguments of exactly the types of `example`.

    Calling the result skips Numba's type check, which takes several microseconds for a large
    state. It must therefore never be called with arguments of other types.
    """
    try:
        # This is Numba's own summary of the types. It is 100 times faster than `numba.typeof`.
        types = compute_fingerprint(example)
    except NotImplementedError:  # It does not cover every type, for example enums.
        types = numba.typeof(example)
    # A fingerprint has only the name of a class, and several classes are named `State`.
    key = (function, types, *map(type, example))
    if key not in _entry_points:
        _entry_points[key] = cast(Any, function).compile(tuple(map(numba.typeof, example)))
    return cast(Function, _entry_points[key])


def calling(function: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
    """Compile a kernel for these arguments, and return a function that calls it with them."""
    return functools.partial(bound(function, *arguments), *arguments)


def record(**fields: str) -> np.dtype[np.void]:
    """Return a NumPy record type, whose fields compiled code reads as attributes."""
    return np.dtype(list(fields.items()), align=True)


def one(kind: np.dtype[np.void]) -> Any:
    """Return a single record filled with zeros, which compiled code can change in place."""
    return np.zeros(1, kind)[0]


def cached(function: Callable[..., Any], compiler: Any, *signature: Any, **options: Any) -> Any:
    """Apply a Numba decorator, such as `njit` or `cfunc`, so that it uses bide's cache."""
    _require_in_cache_key(function)
    folder = cache_folder()
    with caching_in(folder):
        return compiler(*signature, cache=folder is not None, **options)(function)


def source_key(package: Path) -> str:
    """Return a hash of a package's compiled sources and of the settings that shape their code."""
    digest = hashlib.sha256(f"{sys.version} {numba.__version__}".encode())
    digest.update(b"checked" if numba.config.BOUNDSCHECK else b"unchecked")
    for path in sorted(package.rglob("*.py")):
        source = path.read_bytes()
        if _is_compiled_source(source):
            digest.update(source)
    return digest.hexdigest()[:16]


def _is_compiled_source(source: bytes) -> bool:
    # The search for the two words is much faster than the pattern, and rules out most files.
    return (b"compiled" in source or b"numba" in source) and bool(_IMPORTS_COMPILER.search(source))


def _require_in_cache_key(function: Callable[..., Any]) -> None:
    """Refuse a function of bide's whose module got the decorator by way of another module."""
    if _is_missed_by_key(file := function.__code__.co_filename):
        raise ImportError(
            f"{file} has compiled code, so it must import {__name__} itself. "
            "Otherwise an edit to it would leave stale machine code in the cache."
        )


@functools.cache
def _is_missed_by_key(file: str) -> bool:
    path = Path(file)
    is_ours = path.is_relative_to(_PACKAGE) and path.is_file()
    return is_ours and not _is_compiled_source(path.read_bytes())


@functools.cache
def cache_folder() -> Path | None:
    """Return the cache folder for the present sources, or None if it cannot be written."""
    try:
        user_cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        root = Path(os.environ.get("BIDE_CACHE_DIR") or Path(user_cache) / "bide")
        folder = root / source_key(_PACKAGE)
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError):
        return None
    return folder


@inlined
def wide(number: Any) -> int:
    """Return an integer with 64 bits, so that a function that takes it is compiled only once."""
    return int(np.int64(number))
