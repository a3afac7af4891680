"""Users' own orders and disciplines in a sweep: sending them to workers, and noticing edits."""

import hashlib
import inspect
import marshal
import sys
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from bide.batch.policy import Policy
from bide.errors import InputError, is_installed
from bide.workers.task import Shared


def own_parts(policy: Policy) -> list[Any]:
    """The functions, classes and instances that a user wrote."""
    parts = [order.own_key for order in (policy.order, policy.backfill) if order]
    return [each for each in (*parts, policy.custom and policy.custom.template) if each is not None]


def fingerprint(policy: Policy) -> str:
    """Changes with the file that such a part is in, and with the modules that lie beside it."""
    digest, parts = hashlib.sha256(), own_parts(policy)
    for part in parts:
        for function in _functions(part):
            code = function.__code__
            try:
                digest.update(Path(code.co_filename).read_bytes())
            except OSError:  # as in a notebook
                digest.update(code.co_code + marshal.dumps(code.co_consts + code.co_names, 2))
            digest.update(repr(list(map(_plain, function.__closure__ or ()))).encode())
        if not inspect.isroutine(part) and not inspect.isclass(part):
            digest.update(repr(getattr(part, "__dict__", "")).encode())
    for module in _neighbours(parts):
        with suppress(OSError):
            digest.update(Path(inspect.getfile(module)).read_bytes())
    return digest.hexdigest() if parts else ""


def packed(policies: Sequence[Policy]) -> Shared:
    """With their code and the modules beside it, since a worker may not see those files."""
    with ExitStack() as stack:
        for module in _neighbours([part for each in policies for part in own_parts(each)]):
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        try:
            return Shared(list(policies))
        except Exception as error:
            raise InputError(
                f"your own orders and disciplines cannot be sent to workers ({error}). "
                "Open files, locks and the like within their functions."
            ) from None


def _functions(part: Any) -> list[Any]:
    if inspect.isfunction(part):
        return [part]
    kind = part if inspect.isclass(part) else type(part)
    return [function for _, function in inspect.getmembers(kind, inspect.isfunction)]


def _plain(cell: Any) -> object:
    value = cell.cell_contents
    return value if isinstance(value, int | float | str) else None


def _neighbours(parts: Iterable[Any]) -> list[ModuleType]:
    files = (Path(each.__code__.co_filename) for part in parts for each in _functions(part))
    folders = {file.resolve().parent for file in files if file.is_file()}
    found = []
    for name, module in sorted(sys.modules.items()) if folders else ():
        file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
        if (
            isinstance(file, str)
            and name == module.__name__ != "__main__"
            and not is_installed(file)
        ):
            path, top = Path(file).resolve(), name.partition(".")[0]
            if any(path.parent == each or each / top in path.parents for each in folders):
                found.append(module)
    return found
