"""The sweep file: a whole run in TOML. Its keys are the options of `optimize`."""

from __future__ import annotations

import importlib
import importlib.util
import re
import sys
import tomllib
import traceback
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

import cloudpickle

from parbo import checks
from parbo.api import OPTIONS, check_options, new_folder, optimize
from parbo.options import RunOptions
from parbo.space.space import Space, from_table
from parbo.study.study import Study
from parbo.sweep.program import Program

MOST_BYTES = 4 * 2**20
SCHEDULERS = ("slurm", "ray", "kuberay")

_REQUIRED = {
    "objective": 'add objective = "train.py:score" or command = ["./simulate", "{x}"] at the top',
    "goals": 'add goals = "min" or goals = "max" at the top',
    "space": "add [space] with a line such as x = { float = [0, 1] }",
}


@dataclass(frozen=True)
class Sweep:
    file: Path
    objective: str | Program | None  # None only for `parbo ask` and `parbo tell`
    space: Space
    options: dict[str, Any]
    schedulers: dict[str, Any]  # the tables that `parbo submit` reads, by name

    def check(self) -> RunOptions:
        """Find the mistakes that show without importing the user's code."""
        with checks.at(str(self.file)):
            plain = {k: v for k, v in self.options.items() if not _names_code(k, v)}
            run = check_options(self.space, plain)
            if "warm_start" in plain:
                given = plain.keys() & {"goals", "constraints", "warm_start"}
                Study(self.space, **{name: plain[name] for name in given})
            return run

    def run(self, **overrides: Any) -> Study:
        options: dict[str, Any] = {"path": new_folder(self.file.parent)} | self.options | overrides
        with checks.at(str(self.file)):
            if isinstance(self.objective, Program):
                objective = self.objective.objective(options["goals"])
                options.setdefault("objective_version", self.objective.version())
            else:
                objective = self._function("objective", str(self.objective))
            return optimize(objective, self.space, **self.with_code(options))

    def with_code(self, options: dict[str, Any]) -> dict[str, Any]:
        """`options`, with the functions that they name imported."""
        return {k: self._function(k, v) if _names_code(k, v) else v for k, v in options.items()}

    def _function(self, key: str, reference: str) -> Any:
        source, _, name = map(str.strip, reference.rpartition(":"))
        with checks.at(key):
            module = _import(source, self.file.absolute().parent)
            public = [found for found, value in vars(module).items() if callable(value)]
            try:
                return reduce(getattr, name.split("."), module)
            except AttributeError:
                raise ValueError(
                    f"{source} has no {name!r}; {checks.suggest(name, public)}"
                ) from None


def _names_code(key: str, value: object) -> bool:
    return key in ("callback", "kernel", "sampler", "valid") and (
        isinstance(value, str) and ":" in value
    )


def read(file: Path, needs_objective: bool = True) -> Sweep:
    with checks.at(str(file)):
        table = _parse(file)
        checks.all_of("key", table, [*_REQUIRED, "command", *OPTIONS, *SCHEDULERS])
        entries = table.pop("space", None)
        for key, remedy in _REQUIRED.items():
            if key == "objective" and ("command" in table or not needs_objective):
                continue
            if (entries if key == "space" else table.get(key)) is None:
                raise ValueError(f"{key!r} is missing; {remedy}")
        for key in table.keys() & {"path", "warm_start"}:
            table[key] = file.parent / Path(_path_text(key, table[key])).expanduser()
        for key in table.keys() & {"valid", "callback"}:
            if not _names_code(key, table[key]):
                raise ValueError(f'{key} must name a function; write {key} = "train.py:{key}"')
        schedulers = {name: table.pop(name) for name in SCHEDULERS if name in table}
        space = _space(entries, table)
        return Sweep(file, _objective(table, space, file.parent), space, table, schedulers)


def _objective(table: dict[str, Any], space: Space, folder: Path) -> str | Program | None:
    if "command" in table:
        if "objective" in table:
            raise ValueError("it has both 'objective' and 'command'; remove one")
        return Program(table.pop("command"), space, folder)
    if "objective" not in table:
        return None
    objective = _path_text("objective", table.pop("objective"))
    if not all(objective.rpartition(":")):
        raise ValueError(f'objective {objective!r} names no function; write "train.py:score"')
    return objective


def _parse(file: Path) -> dict[str, Any]:
    try:
        with file.open("rb") as stream:
            data = stream.read(MOST_BYTES + 1)
        if len(data) <= MOST_BYTES:
            return tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise ValueError(f"cannot read the sweep file ({error.strerror}); check its path") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8 text; save the file as UTF-8") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        lines = data.decode("utf-8-sig").split("\n")
        shown = [checks.show(lines[int(n) - 1]) for n in re.findall(r"at line (\d+)", str(error))]
        raise ValueError(
            f"not valid TOML: {' in '.join([str(error), *shown])}; write each key once, as "
            "key = value, with text in straight quotes and paths with /"
        ) from None
    raise ValueError(
        f"the limit for a sweep file is {MOST_BYTES >> 20} MB; load data in the objective"
    )


def _path_text(key: str, value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise TypeError(f"{key} must be text in quotes, got {checks.show(value)}")
    if "\\" in value or min(value) < " ":  # TOML reads "runs\new" as holding a line break
        raise ValueError(f"{key} {value!r} has a backslash; write paths with /")
    return value.strip()


def _space(entries: object, options: dict[str, Any]) -> Space:
    if not isinstance(entries, dict):
        return Space(entries)  # type: ignore[arg-type]  # [[space]] tables, or else an error
    parsed = {}
    for name, entry in entries.items():
        with checks.at(f"parameter {name!r}"):
            is_option = name in _RUN_KEYS or (name == "warm_start" and isinstance(entry, str))
            if is_option and name not in options and not isinstance(entry, dict):
                raise ValueError(
                    "this is an option, but it stands below [space]; move it above, "
                    f"or write {name} = {{ fixed = ... }} to pass it to the objective"
                )
            if isinstance(entry, list):
                raise ValueError(
                    "a bare list is ambiguous; write { choice = [...] }, { float = [low, high] } "
                    "or { fixed = [...] }"
                )
            parsed[name] = from_table(entry) if isinstance(entry, dict) else entry
    return Space(parsed)


# Options that few would name a fixed parameter after, unlike `seed`, `kernel` or `patience`.
_RUN_KEYS = (
    *("trials", "time_limit", "trial_timeout", "workers", "retries", "synchronous"),
    *("allow_changes", "allow_repeats", "initial_trials", "grid_points", "batch_method"),
)


def _import(source: str, folder: Path) -> ModuleType:
    """A file, as if it were run: its top level executes here, once, and travels by value."""
    path = folder / source
    if source.endswith(".py") and not path.is_file():
        nearby = [found.name for found in path.parent.glob("*.py")]
        remedy = checks.suggest(path.name, nearby) if nearby else "it is relative to the sweep file"
        raise ValueError(f"there is no file {path}; {remedy}")
    sys.path.insert(0, str(path.parent if source.endswith(".py") else folder))
    try:
        return _execute(path) if source.endswith(".py") else importlib.import_module(source)
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        line = f" at line {frames[-1].lineno}" if frames else ""
        raise ValueError(
            f"importing {source} failed{line} with {type(error).__name__}: {error}; mend it, and "
            'keep what only a script should do under if __name__ == "__main__"'
        ) from None


def _execute(path: Path) -> ModuleType:
    for name in (path.stem, f"_parbo_{path.stem}"):  # the second if the first is a library's
        module = sys.modules.get(name)
        if getattr(module, "__file__", None) == str(path):
            assert module is not None
            return module
        if module is None:
            break
    spec = importlib.util.spec_from_file_location(name.replace(".", "_"), path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[spec.name]
        raise
    cloudpickle.register_pickle_by_value(module)
    return module
