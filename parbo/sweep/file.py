"""The sweep file: a whole run in TOML. Its keys are the options of `optimize`, and a few more."""

from __future__ import annotations

import os
import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from parbo import api, checks
from parbo.options import RunOptions, declared
from parbo.record.events import Version
from parbo.record.goals import check_goals
from parbo.record.journal import check_path
from parbo.run.driver import Companion
from parbo.run.worker.evaluation import Objective
from parbo.space.notations import from_table
from parbo.space.space import Space
from parbo.study.study import Study
from parbo.sweep import functions
from parbo.sweep.copies import Copies
from parbo.sweep.program import Program
from parbo.sweep.watch import Watch, Watched, noting
from parbo.usercode import hook
from parbo.usercode.snapshot import Snapshot
from parbo.usercode.version import parts_of

MOST_BYTES = 4 * 2**20  # far more than a space needs, and quick to parse
SCHEDULERS = ("slurm", "ray", "kuberay")

_REQUIRED = {
    "objective": 'add objective = "train.py:score" or command = ["./simulate", "{x}"] at the top',
    "goals": 'add goals = "min" or goals = "max" at the top',
    "space": "add [space] with a line such as x = { float = [0, 1] }",
}
_OF_A_COMMAND = ("command", "cwd", "metrics")
_PATHS = ("path", "warm_start", "learn_from", "cwd")
# Below [space], these are as likely to be meant for the objective as to be misplaced options.
_ALSO_PARAMETERS = (
    *("seed", "path", "sampler", "kernel", "acquisition", "valid", "max_step", "target"),
    *("patience", "address", "callback", "progress"),
)


@dataclass(frozen=True)
class Sweep:
    """A sweep file that has been read. Nothing of the user's has been imported yet."""

    file: Path  # the original, also if it was read from a study's copy
    objective: str | Program | None  # None only for `parbo ask` and `parbo tell`
    space: Space
    options: dict[str, Any]
    schedulers: dict[str, Any]  # the tables that `parbo submit` reads, by name
    text: bytes
    copy: Snapshot | None  # the one that it was read from

    def check(self) -> RunOptions:
        """Find the mistakes that show without importing the user's code."""
        with checks.at(str(self.file)):
            plain = {k: v for k, v in self.options.items() if not _names_code(k, v)}
            run = self._check(plain)
            if given := plain.keys() & {"warm_start"}:
                given |= plain.keys() & {"goals", "constraints"}
                Study(self.space, **{name: plain[name] for name in given})
            return run

    def scripts(self) -> list[Path]:
        """The objective's file or the command's scripts, if they are named by relative paths."""
        if isinstance(self.objective, Program):
            return self.objective.scripts()
        source = functions.source_of(str(self.objective))
        is_relative_file = source.endswith(".py") and not os.path.isabs(source)
        return [self.file.parent / source] if is_relative_file else []

    def keep_copy(self, study: Path) -> Path:
        """Copy the sweep file and its code into a study. Reading the result runs from that copy."""
        return self._snapshot(self.options).save(study)

    def run(self, companions: Sequence[Companion] = (), **overrides: Any) -> Study:
        """Run or resume the sweep, from a copy of its code."""
        options = {"path": api.new_folder(self.file.parent)} | self.options | overrides
        with checks.at(str(self.file)):
            copies = Copies(check_path(options["path"]), self.file.absolute(), *api.this_job())
        if self.copy is None and copies.of_first_start is not None:
            return read(copies.of_first_start).run(companions, **overrides)
        code = self._snapshot(options)
        hook.serve(code.files)
        try:
            run, objective, parts = self._prepare(options, code, copies)
            watch = Watch(copies.ledger)
            # Only a run that the study accepts has companions called, so a refusal saves no copy.
            own: list[Companion] = [lambda _: copies.keep(code), watch]
            for name in copies.ledger.names("written"):  # a module that trials generate
                parts.pop(f"the file {name}", None)
            version = Version(parts | watch.parts)
            return api.run_study(objective, self.space, run, version, [*own, *companions])
        except (TypeError, ValueError):
            if copies.is_kept:  # the run has begun, so this is no mistake in the file
                raise
            with checks.at(str(self.file)):
                raise
        finally:
            hook.serve({})

    def with_code(self, options: dict[str, Any]) -> dict[str, Any]:
        """`options`, with the functions that they name imported."""
        return {k: self._load(k, v) if _names_code(k, v) else v for k, v in options.items()}

    def _check(self, options: dict[str, Any]) -> RunOptions:
        run = api.check_options(self.space, options)
        if isinstance(self.objective, Program):
            self.objective.check(_required(run))
        elif run.resources.get("nodes", 1) > 1:
            raise ValueError(
                "resources: a Python objective runs on one node; for several, give a command "
                "that starts its part on each, as torchrun does"
            )
        return run

    def _snapshot(self, options: dict[str, Any]) -> Snapshot:
        if self.copy is not None:
            return self.copy
        folder = self.file.absolute().parent
        if isinstance(self.objective, Program):
            files = self.objective.files.to_copy()
        else:
            files = functions.files_of(str(self.objective), folder)
        others: dict[str, bytes] = {}
        for key, value in options.items():
            if _names_code(key, value):
                others |= functions.files_of(value, folder)
        return Snapshot(str(self.file.absolute()), self.text, others | files, sorted(files))

    def _prepare(
        self, options: dict[str, Any], code: Snapshot, copies: Copies
    ) -> tuple[RunOptions, Objective, dict[str, str]]:
        """The checked options, what the trials call, and the parts of its version."""
        ledger = copies.ledger.beside(code.files)
        if isinstance(self.objective, Program):
            run = self._check(self.with_code(options))
            files = {path: code.files[path] for path in code.objective_files}
            command = self.objective.objective(_required(run), files, ledger)
            return run, command, self.objective.parts(files)
        with noting(copies.import_notes):
            function = self._load("objective", str(self.objective))
        api.check_objective(function)
        run = self._check(self.with_code(options))
        return run, Watched(function, ledger), {} if run.objective_version else parts_of(function)

    def _load(self, key: str, reference: str) -> Any:
        with checks.at(key):
            return functions.load(reference, self.file.absolute().parent)


def _required(run: RunOptions) -> list[str]:
    """The metrics that every result must have, the first goal first."""
    return list(dict.fromkeys([*check_goals(run.goals), *(run.constraints or ())]))


def _names_code(key: str, value: object) -> bool:
    takes_code = key in declared() and declared()[key].names_code
    return takes_code and isinstance(value, str) and ":" in value


def read(file: Path, needs_objective: bool = True) -> Sweep:
    """Read a sweep file, or the copy of one that a study keeps."""
    with checks.at(str(file)):
        text, copy = _read_bytes(file), Snapshot.load(file)
        table = _parse(text)
        if copy is not None:  # it belongs to the study that holds it
            table["path"], file = str(file.absolute().parents[2]), Path(copy.sweep_file)
        checks.all_of("key", table, [*_REQUIRED, *_OF_A_COMMAND, *declared(), *SCHEDULERS])
        entries = table.pop("space", None)
        for key, remedy in _REQUIRED.items():
            if key == "objective" and ("command" in table or not needs_objective):
                continue
            if (entries if key == "space" else table.get(key)) is None:
                raise ValueError(f"{key!r} is missing; {remedy}")
        for key in table.keys() & _PATHS:
            table[key] = _paths(key, table[key], file.parent)
        for key in table.keys() & {"valid", "callback"}:
            if not _names_code(key, table[key]):
                raise ValueError(f'{key} must name a function; write {key} = "train.py:{key}"')
        schedulers = {name: table.pop(name) for name in SCHEDULERS if name in table}
        space = _space(entries, table)
        objective = _objective(table, space, file.parent)
        return Sweep(file, objective, space, table, schedulers, text, copy)


def _objective(table: dict[str, Any], space: Space, folder: Path) -> str | Program | None:
    """Takes the keys that say what to run out of `table`."""
    if "command" in table:
        if "objective" in table:
            raise ValueError("it has both 'objective' and 'command'; remove one")
        words, cwd, metrics = (table.pop(key, None) for key in _OF_A_COMMAND)
        return Program(words, cwd, metrics, space, folder)
    for key in table.keys() & _OF_A_COMMAND:
        raise ValueError(f"{key} applies only to a command; remove it")
    if "objective" not in table:
        return None
    objective = _path_text("objective", table.pop("objective"))
    if not all(objective.rpartition(":")):
        raise ValueError(f'objective {objective!r} names no function; write "train.py:score"')
    return objective


def _read_bytes(file: Path) -> bytes:
    try:
        with file.open("rb") as stream:
            data = stream.read(MOST_BYTES + 1)
    except OSError as error:
        raise ValueError(f"cannot read the sweep file ({error.strerror}); check its path") from None
    if len(data) > MOST_BYTES:
        raise ValueError(
            f"the limit for a sweep file is {MOST_BYTES >> 20} MB; load data in the objective"
        )
    return data


def _parse(data: bytes) -> dict[str, Any]:
    try:
        return tomllib.loads(data.decode("utf-8-sig"))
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


def _paths(key: str, value: object, folder: Path) -> Path | list[Path]:
    if key == "learn_from" and isinstance(value, list):
        return [folder / Path(_path_text(key, item)).expanduser() for item in value]
    return folder / Path(_path_text(key, value)).expanduser()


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
            if name not in options and _looks_like_an_option(name, entry):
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


def _looks_like_an_option(name: str, entry: object) -> bool:
    if name in _ALSO_PARAMETERS or isinstance(entry, dict):
        return False
    if name == "warm_start":  # scikit-learn has a switch of that name
        return isinstance(entry, str)
    return name in declared() or name == "cwd"
