"""What it takes to resume a study that parbo 0.1 stored. Its events are read as they are.

Its digests, of the objective and of objects in the space, cannot be computed again. Each is
accepted once, and replaced by today's.
"""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from parbo.record.events import Definition
from parbo.space.values import may_stand_for

_DIGEST = re.compile(r"(\S+ [0-9a-f]{16} )?[0-9a-f]{16}")  # of a function, or of a command

Renamed = dict[str, dict[str, Any]]


def is_unchecked(old: Definition, new: Definition) -> bool:
    """Whether an objective is given, and the stored one is known only by an old digest."""
    return _has_old_digest(old) and not _DIGEST.fullmatch(new.objective or "")


def keeps_old_digest(old: Definition, new: Definition) -> bool:
    return _has_old_digest(old) and new.objective == old.objective


def _has_old_digest(old: Definition) -> bool:
    return old.has_old_digest or (old.format == 1 and bool(_DIGEST.fullmatch(old.objective or "")))


def keeps_old_forms(old: Definition, new: Definition) -> bool:
    """`parbo tell` opens a study without its objects, and so leaves their texts as they were."""
    return (old.format == 1 or old.has_old_forms) and old.space == new.space


def renamed_objects(old: Definition, new: Definition) -> Renamed:
    """For each parameter, the new form of each object's old text. Lookalikes pair up in order."""
    renamed: Renamed = {}
    if old.format == 1 or old.has_old_forms:
        for name in old.space.keys() & new.space.keys():
            was, now = _forms(old.space[name]), _forms(new.space[name])
            unmatched = [form for form in now if form not in was]
            for form in (form for form in was if isinstance(form, dict) and form not in now):
                if match := next((n for n in unmatched if may_stand_for(form, n)), None):
                    unmatched.remove(match)
                    renamed.setdefault(name, {})[form["python"]] = match
    return renamed


def _forms(table: dict[str, Any]) -> list[Any]:
    return table.get("choice") or table.get("ordinal") or [table.get("fixed")]


def fixed_forms(definition: Definition, renamed: Renamed) -> dict[str, str]:
    """The fixed values as text, with today's forms for old ones."""
    fixed = {name: table["fixed"] for name, table in definition.space.items() if "fixed" in table}
    for name, form in fixed.items():
        if isinstance(form, dict):
            fixed[name] = renamed.get(name, {}).get(form["python"], form)
    return {name: repr(form) for name, form in fixed.items()}


def search_options(definition: Definition, folder: Path) -> dict[str, Any]:
    """The stored options of the search, which format 1 kept in a file of their own."""
    file = folder / "search.json"
    if definition.format > 1 or not file.is_file():
        return definition.search
    options = json.loads(file.read_bytes())
    options.pop("objective_version", None)
    options.pop("valid", None)
    return {name: None if isinstance(v, str) and ":" in v else v for name, v in options.items()}
