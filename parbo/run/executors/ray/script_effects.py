"""What a script has done to other modules. A worker imports those anew, and never runs the script.

Only what the script's text points to is carried over. Other globals may rightly differ from node
to node, as a device or a path does.
"""

from __future__ import annotations

import argparse
import ast
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import ModuleType, SimpleNamespace

import cloudpickle

from parbo.run.worker.payload import Assignment
from parbo.usercode import hook
from parbo.usercode.kinds import is_users

_CONTAINERS = (dict, list, set, argparse.Namespace, SimpleNamespace)


def parse(path: str | None) -> ast.Module:
    """Empty if there is no such text, as in a notebook."""
    with suppress(OSError, SyntaxError, ValueError):
        return ast.parse(hook.read(path or ""))
    return ast.Module([], [])


def imported_for_effect(script: ast.Module) -> list[str]:
    """Modules that the script imports and never mentions again. Such a one registers something."""
    mentioned = {node.id for node in ast.walk(script) if isinstance(node, ast.Name)}
    modules = []
    for node in ast.walk(script):
        if isinstance(node, ast.Import | ast.ImportFrom):
            package = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                name = package + alias.name
                if name not in sys.modules:
                    continue
                # `import models.cnn` is for its effect, though the script may mention `models`.
                is_dotted = "." in alias.name and not alias.asname and is_users(sys.modules[name])
                if is_dotted or (alias.asname or alias.name).partition(".")[0] not in mentioned:
                    modules.append(name)
    return [name for name in modules if name.partition(".")[0] not in sys.stdlib_module_names]


def assignments(script: ast.Module, modules: Iterable[ModuleType]) -> list[Assignment]:
    """The globals of `modules`, and attributes of their classes, that the script may have set."""
    modules, text = list(modules), _Text(script)
    changed = [pair for module in modules for pair in _globals_changed(module, text)]
    # After `from config import settings`, other modules hold the same object.
    found = [
        Assignment(module.__name__, name, value)
        for module in modules
        for name, value in changed
        if name in vars(module) and vars(module)[name] is value
    ]
    for module in modules:
        for name, owner in vars(module).items():
            if type(owner) is type and owner.__module__ == module.__name__:
                found += [
                    Assignment(module.__name__, f"{name}.{attribute}", value)
                    for attribute, value in vars(owner).items()
                    if text.sets(name, attribute, value) and can_travel(value)
                ]
    return found


class _Text:
    """The names that a script mentions, and the attributes that it sets."""

    def __init__(self, script: ast.Module) -> None:
        self.mentioned: set[str] = set()
        self._set: set[tuple[str, str | None]] = set()  # None: any attribute, through setattr
        nodes = list(ast.walk(script))
        aliases = {n.asname: n.name.rpartition(".")[2] for n in nodes if isinstance(n, ast.alias)}

        def last_name(node: ast.AST) -> str:
            name = getattr(node, "attr", None) or getattr(node, "id", "")
            return aliases.get(name, name)

        for node in nodes:
            self.mentioned.add(last_name(node))
            match node:
                case ast.Attribute(value=owner, attr=attribute, ctx=ast.Store()):
                    self._set.add((last_name(owner), attribute))
                case ast.Call(func=ast.Name(id="setattr"), args=[owner, *_]):
                    self._set.add((last_name(owner), None))

    def sets(self, owner: str, attribute: str, value: object) -> bool:
        is_data = not (attribute.startswith("__") or hasattr(type(value), "__get__"))
        return (owner, attribute) in self._set or (is_data and (owner, None) in self._set)


def _globals_changed(module: ModuleType, text: _Text) -> Iterator[tuple[str, object]]:
    namespace = vars(module)
    by_calls = _set_by_calls(parse(module.__file__), text.mentioned) & namespace.keys()
    # All or none: a flag may say that a connection, which cannot travel, has been made.
    if all(can_travel(namespace[name]) for name in by_calls):
        yield from ((name, namespace[name]) for name in by_calls)
    for name, value in namespace.items():
        is_mutable = issubclass(type(value), _CONTAINERS) or is_users(type(value))
        is_in_reach = is_mutable and name in text.mentioned and not name.startswith("__")
        is_set = text.sets(module.__name__.rpartition(".")[2], name, value)
        if (is_in_reach or is_set) and can_travel(value):
            yield name, value


def _set_by_calls(module: ast.Module, called: set[str]) -> set[str]:
    """The names that those functions declare `global`, or the functions that they call in turn."""
    functions = {node.name: node for node in module.body if isinstance(node, ast.FunctionDef)}
    waiting, names = list(called), set()
    for name in waiting:
        for node in ast.walk(functions.pop(name)) if name in functions else ():
            if isinstance(node, ast.Global):
                names.update(node.names)
            elif isinstance(node, ast.Name):
                waiting.append(node.id)
    return names


def can_travel(value: object) -> bool:
    with suppress(Exception):  # a connection, say, which each worker will make for itself
        return bool(cloudpickle.dumps(value))
    return False
