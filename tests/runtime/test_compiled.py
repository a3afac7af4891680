import ast
import dis
import enum
import importlib
import inspect
import pkgutil
import shutil
import sys
from collections import namedtuple
from pathlib import Path
from types import CodeType, FunctionType, ModuleType

import numba
import numpy as np
import pytest
from numba.core.codegen import JITCodeLibrary
from numba.core.dispatcher import Dispatcher
from numba.core.typing.templates import builtin_registry

import bide
from bide.runtime import compiled, linking

PACKAGE = Path(bide.__file__).parent

State = namedtuple("State", "visible")
Pool = namedtuple("Pool", "free")
Nodes = namedtuple("Nodes", "names free")


class Size(enum.IntEnum):
    SMALL = 1


def first_free(state, extra):
    return state.visible.free[0] + extra


def test_a_kernel_is_called_with_the_code_for_its_argument_types(tmp_path, monkeypatch):
    monkeypatch.setattr(compiled, "cache_folder", lambda: tmp_path)
    function = compiled.kernel(first_free)
    cases = [
        (State(Pool(np.array([3]))), 1, 4),
        (State(Pool(np.array([0.5]))), 1, 1.5),
        (State(Nodes(np.array([9]), np.array([5]))), 1, 6),
        (State(Pool(np.array([3]))), Size.SMALL, 4),
    ]
    for state, extra, expected in cases * 2:
        assert compiled.calling(function, state, extra)() == expected
    assert len(function.signatures) == len(cases)

    monkeypatch.setattr(numba, "typeof", None)  # It is slow, so a later call must not need it.
    assert compiled.calling(function, State(Pool(np.array([7, 8]))), 2)() == 9


def test_the_private_hooks_of_numba_still_exist(tmp_path, monkeypatch):
    for hook in linking._HOOKS:
        assert callable(getattr(JITCodeLibrary, hook))
    assert "_linking_libraries" in inspect.getsource(JITCodeLibrary.finalize)

    used, optimize = [], linking._ForLinkingOnly._optimize_final_module
    monkeypatch.setattr(
        linking._ForLinkingOnly, "_optimize_final_module", lambda self: used.append(optimize(self))
    )
    inner = compiled.outlined(lambda x: x + 1)
    assert numba.njit(lambda x: 2 * inner(x))(20) == 42
    assert used


@pytest.mark.parametrize(
    "statement",
    [
        "from bide.runtime.compiled import kernel",
        "from bide.runtime import compiled",
        "from bide.runtime import (\n    threads,\n    compiled as jit,\n)",
        "import bide.runtime.compiled as jit",
        "from ..runtime.compiled import inlined",
        "from . import compiled",
        "def late():\n    from .compiled import kernel",
        "from numba.extending import overload",
    ],
)
def test_the_cache_key_follows_every_compiled_source_and_no_other(tmp_path, statement):
    keys = []
    for callee, other in (("1", "1"), ("1", "2"), ("2", "2")):
        (tmp_path / "callee.py").write_text(f"{statement}\n{callee}")
        (tmp_path / "other.py").write_text(f"import os\n# This is not compiled.\n{other}")
        keys.append(compiled.source_key(tmp_path))
    assert keys[0] == keys[1] != keys[2]


@pytest.mark.parametrize("decorator", [compiled.kernel, compiled.inlined, compiled.outlined])
def test_a_decorator_that_came_through_another_module_is_refused(tmp_path, monkeypatch, decorator):
    monkeypatch.setattr(compiled, "_PACKAGE", tmp_path)
    path = tmp_path / "rule.py"
    path.write_text("@borrowed\ndef rule(): pass")
    with pytest.raises(ImportError, match=r"must import bide\.runtime\.compiled"):
        exec(compile(path.read_text(), path, "exec"), {"borrowed": decorator})


def compiled_functions():
    """Return the Python functions of bide that Numba knows, as kernels, callees or overloads."""
    names = [found.name for found in pkgutil.walk_packages(bide.__path__, "bide.")]
    modules = [importlib.import_module(name) for name in names if name != "bide.__main__"]
    values = [value for module in modules for value in vars(module).values()]
    known = [value.py_func for value in values if isinstance(value, Dispatcher)]
    for function, kind in builtin_registry.globals:
        known += [function]
        known += [getattr(each, "_overload_func", None) for each in getattr(kind, "templates", ())]
    return {
        each
        for each in known
        if isinstance(each, FunctionType) and each.__code__.co_filename.startswith(str(PACKAGE))
    }


def globals_read(code, module):
    """Yield the module and name of each global that the code reads, also as `module.NAME`."""
    owner = None
    for step in dis.get_instructions(code):
        if step.opname == "LOAD_GLOBAL":
            owner = module
        elif step.opname not in ("LOAD_ATTR", "LOAD_METHOD"):
            owner = None
        if isinstance(owner, ModuleType) and step.argval in vars(owner):
            yield owner, step.argval
            owner = vars(owner)[step.argval]
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from globals_read(inner, module)


def defining_module(module, name):
    """Follow `from ... import` statements back to the module that defines a name."""
    tree = ast.parse(Path(module.__file__).read_text())
    for node in tree.body:
        for alias in node.names if isinstance(node, ast.ImportFrom) else ():
            if (alias.asname or alias.name) == name:
                relative = "." * node.level + (node.module or "")
                origin = importlib.import_module(relative, module.__package__)
                return defining_module(origin, alias.name) if is_ours(origin) else origin
    return module


def is_ours(module):
    return module.__name__.partition(".")[0] == "bide"


def test_editing_any_file_that_compiled_code_uses_changes_the_cache_key(tmp_path):
    functions = compiled_functions()
    read = {
        (module, name)
        for function in functions
        for module, name in globals_read(function.__code__, sys.modules[function.__module__])
        if is_ours(module) and not isinstance(vars(module)[name], ModuleType)
    }
    homes = {defining_module(module, name) for module, name in read}
    files = {function.__code__.co_filename for function in functions}
    files |= {module.__file__ for module in (compiled, linking, *homes) if is_ours(module)}
    assert len(functions) > 100 and len(read) > 100 and len(files) > 20

    copy = shutil.copytree(PACKAGE, tmp_path / "bide", ignore=shutil.ignore_patterns("__pycache__"))
    key = compiled.source_key(copy)
    for file in sorted(files):
        with (copy / Path(file).relative_to(PACKAGE)).open("a") as source:
            source.write("# edited\n")
        before, key = key, compiled.source_key(copy)
        assert key != before, f"{file} must import bide.runtime.compiled"


def test_without_a_writable_cache_nothing_is_cached(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("BIDE_CACHE_DIR", str(tmp_path / "file"))
    assert compiled.cache_folder.__wrapped__() is None
