"""Packs the objective, with the user's own modules that it may import, to travel once."""

from __future__ import annotations

import io
import itertools
import linecache
import marshal
import os
import sys
import traceback
from contextlib import suppress
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from parbo.run.executors.ray import script_effects
from parbo.run.worker.evaluation import Objective
from parbo.run.worker.payload import Assignment, Payload, Script, Work
from parbo.run.worker.surroundings import Settings, Surroundings
from parbo.space.parameters import Choice, Ordinal
from parbo.space.space import Space
from parbo.usercode import hook
from parbo.usercode.modules import Sources, imports_of, is_user_path, sources_of
from parbo.usercode.reach import globals_read
from parbo.usercode.source import instructions, nested_code


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes what a worker will need besides the pickle."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.modules: set[str] = set()  # that unpickling, or running the code, may import
        self.code: list[CodeType] = []
        self.definitions: dict[tuple[str, str], Any] = {}  # the scripts', by module and name
        self._functions: list[FunctionType] = []
        self.scripts = {"__main__", *cloudpickle.list_registry_pickle_by_value()}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            self.modules.update(imports_of(value))
            self.code.append(value)
            return marshal.loads, (marshal.dumps(value),)  # cloudpickle drops the file's name
        if isinstance(value, ModuleType):
            self.modules.add(value.__name__)
        elif callable(value):
            self.modules.add(str(getattr(value, "__module__", "")))
        if isinstance(value, FunctionType | type) and value.__module__ in self.scripts:
            module, name = value.__module__, value.__qualname__
            if getattr(sys.modules.get(module), name, None) is value:
                self.definitions[module, name] = value
            if isinstance(value, FunctionType):
                self._functions.append(value)
        return super().reducer_override(value)

    def dump_assignments(self, assignments: list[Assignment]) -> None:
        """Adds the definitions, also those that are looked up by a computed name."""
        for function in list(self._functions):
            home = function.__globals__.get("__name__")
            spelled = {name for code in nested_code(function.__code__) for name in code.co_names}
            for namespace, name in globals_read(function) if home in self.scripts else ():
                is_computed = namespace is function.__globals__ and name not in spelled
                if is_computed and name in namespace and script_effects.can_travel(namespace[name]):
                    self.definitions[str(home), name] = namespace[name]
        self.dump([*assignments, *self.definitions.values()])  # finds more definitions
        self.dump([*assignments, *(Assignment(*at, it) for at, it in self.definitions.items())])


def pack(objective: Objective, space: Space) -> Payload:
    """All that a worker needs to call the objective as this process would."""
    listed = {n: p.values for n, p in space.searched.items() if isinstance(p, Choice | Ordinal)}
    template = dict.fromkeys(space.entries) | space.fixed
    file = io.BytesIO()
    pickler = _Pickler(file)
    try:
        pickler.dump(Work(objective, template, dict(listed), space.nesting, Settings.capture()))
    except Exception as error:
        raise TypeError(
            f"the objective cannot be sent to Ray's workers ({error}); create locks, open files "
            "and connections inside it, or run it in this process with workers=0"
        ) from None

    scripts = [_script(name) for name in {"__main__", *(m for m, _ in pickler.definitions)}]
    imports = _add_effects(pickler, scripts)
    for script in scripts:  # a spawned child runs its top level
        top_level = compile(script_effects.parse(script.file), "", "exec")
        pickler.modules.update([script.run_as or "", *imports_of(top_level)])
    sources = sources_of(pickler.modules)
    code_files = {code.co_filename for code in pickler.code}
    return Payload(
        pickled=file.getvalue(),
        files=_user_files({*code_files, *(s.file for s in scripts if s.file)}) | sources.files,
        cells={name: linecache.getlines(name) for name in code_files if not os.path.isfile(name)},
        scripts=scripts,
        imports=imports,
        surroundings=Surroundings.capture(sources.roots),
        uses_ray_data=_uses_ray_data(pickler, sources),
    )


def _add_effects(pickler: _Pickler, scripts: list[Script]) -> list[str]:
    """Pickle what the scripts, and the user's code that called parbo, have set in other modules.

    Returns the modules that they import for their effect.
    """
    callers = {frame.f_code.co_filename for frame, _ in traceback.walk_stack(None)}
    paths = {*callers, *(script.file for script in scripts if script.file)}
    trees = [script_effects.parse(path) for path in sorted(filter(is_user_path, paths))]
    imports = [name for tree in trees for name in script_effects.imported_for_effect(tree)]
    pickler.modules.update(imports)
    modules = _imported(sources_of(pickler.modules), but=pickler.scripts)
    pickler.dump_assignments(
        [a for tree in trees for a in script_effects.assignments(tree, modules)]
    )
    return imports


def _uses_ray_data(pickler: _Pickler, sources: Sources) -> bool:
    """Whether the objective holds a dataset, or its code or its modules name `ray.data`."""
    codes = list(pickler.code)
    for path, text in sources.files.items():
        if b"ray" in text and b"data" in text:
            with suppress(SyntaxError, ValueError):
                codes.append(compile(text, path, "exec"))
    names = set(pickler.modules)
    for code in (inner for outer in codes for inner in nested_code(outer)):
        if any(name.startswith("ray") for name in (*code.co_names, *code.co_freevars)):
            words = [step.argval for step in instructions(code) if step.opname != "LOAD_CONST"]
            names.update(f"{first}.{second}" for first, second in itertools.pairwise(words))
    return any(f"{name}.".startswith("ray.data.") for name in names)


def _imported(sources: Sources, but: set[str]) -> list[ModuleType]:
    """Those of the user's modules that this process has imported."""
    return [
        module
        for name, module in sys.modules.copy().items()
        if type(module) is ModuleType and name == module.__name__ and name not in but
        if (path := vars(module).get("__file__")) and is_user_path(path)
        if hook.canonical(path) in sources.files
    ]


def _script(name: str) -> Script:
    module = sys.modules[name]
    file = getattr(module, "__file__", None)
    run_as = getattr(module.__spec__, "name", None)
    return Script(name, file and os.path.abspath(file), run_as)


def _user_files(paths: set[str]) -> dict[str, bytes]:
    files = {}
    for path in filter(is_user_path, paths):
        with suppress(OSError):  # a notebook's cell, or code from a string
            files[hook.canonical(path)] = hook.read(path)
    return files
