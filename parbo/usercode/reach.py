"""What a function reaches by name: globals, attributes of the user's modules, and their files."""

from __future__ import annotations

import builtins
import itertools
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import resolve_name
from types import CodeType, FunctionType, ModuleType
from typing import Any

from parbo.usercode.kinds import is_users
from parbo.usercode.modules import module_files
from parbo.usercode.source import instructions, nested_code, parse, read_source

Namespace = dict[str, Any]

_LOOKUPS = {"globals", "eval", "exec"}  # with these, code can reach a name that it does not spell
_STARTERS = {"minimize", "maximize", "optimize"}
_IMPORTERS = {"import_module", "__import__"}


def globals_read(function: FunctionType) -> Iterator[tuple[Namespace, str]]:
    """Each global that `function` reads, as its module's namespace and its name."""
    for code in nested_code(function.__code__):
        steps = instructions(code)
        for index, step in enumerate(steps):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and _is_global(function, step.argval):
                following = itertools.takewhile(_loads_attribute, steps[index + 1 :])
                yield _follow(function.__globals__, step.argval, [s.argval for s in following])
        loaded = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
        if _LOOKUPS & loaded or {"sys", "modules"} <= set(code.co_names):
            texts = " ".join(text for text in code.co_consts if isinstance(text, str))
            spelled = set(re.findall(r"\w+", texts))
            for name, value in list(function.__globals__.items()):
                is_code = issubclass(type(value), FunctionType | type) and not starts_a_study(value)
                if name in spelled or is_code:
                    yield function.__globals__, name


def starts_a_study(value: object) -> bool:
    """Whether this is the function that calls parbo, which holds the budget and the space.

    It lies beside the objective in a class or a module, and counts only if the objective names it.
    """
    if type(value) is not FunctionType:
        return False
    names = set(value.__code__.co_names)
    if "parbo" in names:
        return bool(names & _STARTERS)
    starters = (value.__globals__.get(name) for name in names & _STARTERS)
    return any(getattr(starter, "__module__", None) == "parbo.api" for starter in starters)


def _is_global(function: FunctionType, name: str) -> bool:
    """A name that is defined nowhere counts too, so that mending a NameError is a change."""
    return name in function.__globals__ or name not in vars(builtins)


def _loads_attribute(step: Any) -> bool:
    return step.opname in ("LOAD_ATTR", "LOAD_METHOD")


def _follow(namespace: Namespace, name: str, attributes: list[str]) -> tuple[Namespace, str]:
    """Code that reads `helpers.metrics.score` depends on `score`, not on all of `helpers`."""
    for attribute in attributes:
        module = namespace.get(name)
        if type(module) is not ModuleType or not is_users(module):
            break
        if attribute.startswith("__") or "__getattr__" in vars(module):
            break
        namespace, name = vars(module), attribute
    return namespace, name


def files_imported(function: FunctionType) -> dict[str, str]:
    """Name to file, for the user's modules that `function` imports as it runs, and theirs in turn.

    They are not imported here: an import may stand inside a function to keep it off the driver.
    """
    found: dict[str, str] = {}
    waiting = list(_imports(function.__code__, function.__globals__.get("__package__")))
    for name in waiting:
        path = None if name in found else module_files(name.partition(".")[0]).get(name)
        if path is not None:
            found[name] = path
            if parsed := parse(read_source(path)):
                package = name if path.endswith("__init__.py") else name.rpartition(".")[0]
                waiting += _imports(parsed[1], package)
    return found


def attributes_imported(function: FunctionType, module: str) -> Iterator[tuple[Namespace, str]]:
    """The globals of an imported module that `function` names. The script may have set them."""
    namespace = getattr(sys.modules.get(module), "__dict__", {})
    for code in nested_code(function.__code__):
        yield from ((namespace, name) for name in code.co_names if name in namespace)


def _imports(outer: CodeType, package: str | None) -> Iterator[str]:
    """The modules that the code may import, with the packages above them."""
    for code in nested_code(outer):
        steps = instructions(code)
        for index, step in enumerate(steps):
            if step.opname == "IMPORT_NAME":
                level, members = steps[index - 2].argval, steps[index - 1].argval
                with suppress(ImportError):  # a relative import outside a package
                    name = resolve_name("." * level + step.argval, package)
                    yield from itertools.accumulate(name.split("."), "{}.{}".format)
                    yield from (f"{name}.{member}" for member in members or ())
        if _IMPORTERS & set(code.co_names):  # as in import_module(f"models.{name}")
            for text in code.co_consts:
                if isinstance(text, str) and text.partition(".")[0].isidentifier():
                    yield from module_files(text.partition(".")[0])
