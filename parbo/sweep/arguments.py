"""The words of a `command`, and how a trial's values fill their placeholders."""

from __future__ import annotations

import json
import re
import string
from collections.abc import Iterator, Mapping
from functools import reduce
from operator import getitem
from typing import Any

from parbo import checks
from parbo.space.space import Space
from parbo.sweep.scripts import keep_startup

NODE_FACTS = ("rank", "count", "first", "port")

_FACTS: tuple[str, ...] = ("trial.id", "trial.seed", "trial.folder", "sweep.folder")
_FACTS += tuple(f"node.{name}" for name in NODE_FACTS)
_BRACES = "write {{ and }} for a brace itself"

# Hydra reads these as text without quotes. It, or YAML, takes the listed words for other types.
_BARE_TEXT = re.compile(r"(?!(true|false|null|inf|nan|yes|no|on|off)$)[a-z_][a-z0-9_./-]*", re.I)


class Arguments:
    """A checked command line. It holds plain data only, since it travels to the workers."""

    def __init__(self, words: object, space: Space) -> None:
        self.words = _check_words(words)
        self._nesting = space.nesting
        self._expansions = {f"{{{name}}}": name for name in _EXPANSIONS.keys() - space.entries}
        known = [*space.entries, *space.nesting.groups, *_FACTS, *self._expansions.values()]
        self._pieces = [self._parse(keep_startup(word), known) for word in self.words]
        self._conditions: dict[int, str] = {}  # a word's index to the parameter that it goes with
        for index, pieces in enumerate(self._pieces):
            for _, name in pieces:
                if name in space.searched and space.searched[name].when:
                    self._conditions |= dict.fromkeys(self._option_at(index, name), name)

    def mentions(self, name: str) -> bool:
        """Whether the program gets this parameter on its command line."""
        used = {used for pieces in self._pieces for _, used in pieces if used is not None}
        return any(
            other == name or other in self._expansions.values() or name.startswith(f"{other}.")
            for other in used
        )

    def fill(
        self, params: Mapping[str, Any], facts: Mapping[str, Any], scripts: Mapping[int, list[str]]
    ) -> list[str]:
        """The arguments for one trial. `scripts` replaces the words at its indices."""
        flat = self._nesting.flat(params)
        values = {**facts, **self._groups(params), **flat}
        filled: list[str] = []
        for index, (word, pieces) in enumerate(zip(self.words, self._pieces, strict=True)):
            if index in scripts:
                filled += scripts[index]
            elif word in self._expansions:
                filled += _EXPANSIONS[self._expansions[word]](flat)
            elif index not in self._conditions or self._conditions[index] in flat:
                filled.append(
                    "".join(text + (_text(values[name]) if name else "") for text, name in pieces)
                )
        return filled

    def _groups(self, params: Mapping[str, Any]) -> dict[str, Any]:
        nested: Any = self._nesting.nest(params)
        return {name: reduce(getitem, path, nested) for name, path in self._nesting.groups.items()}

    def _option_at(self, index: int, name: str) -> list[int]:
        """The words to leave out when the parameter in this word is inactive."""
        word, before = self.words[index], self.words[index - 1] if index else ""
        if word == f"{{{name}}}" and re.fullmatch(r"--?\w[\w.-]*", before):
            return [index - 1, index]
        if re.fullmatch(r"[-+\w.]+=" + re.escape(f"{{{name}}}"), word):
            return [index]
        raise ValueError(
            f"{name!r} is not always active, and {checks.show(word)} cannot be left out safely; "
            f'write "--{name}", "{{{name}}}" or "{name}={{{name}}}"'
        )

    def _parse(self, word: str, known: list[str]) -> list[tuple[str, str | None]]:
        """Pieces of text, each with the name of the placeholder after it."""
        try:
            pieces = list(string.Formatter().parse(word))
        except ValueError:
            raise ValueError(f"{checks.show(word)} has an unmatched brace; {_BRACES}") from None
        for _, name, form, conversion in pieces:
            if name is not None and name not in known:
                meant = f"trial.{name}" if f"trial.{name}" in known else name
                remedy = f"{checks.suggest(meant, known)} ({_BRACES})"
                raise ValueError(f"unknown placeholder {checks.show(name)}; {remedy}")
            if form or conversion:
                raise ValueError(
                    f"{checks.show(word)} formats {name!r}, so the program would get another "
                    f"value than the study records; write {{{name}}}"
                )
            if name in self._expansions.values() and word not in self._expansions:
                raise ValueError(
                    f"{{{name}}} becomes several arguments, so it cannot be part of "
                    f'{checks.show(word)}; write "{{{name}}}" as an item of its own'
                )
        return [(text, name) for text, name, _, _ in pieces]


def _check_words(words: object) -> list[str]:
    if not isinstance(words, list) or not words:
        raise TypeError(
            f"expected a list, got {checks.show(words)}; no shell splits it, "
            'so write ["./simulate", "--rate", "{rate}"]'
        )
    for word in words:
        if not isinstance(word, str) or "\0" in word:
            raise TypeError(f"an argument must be text, got {checks.show(word)}; put it in quotes")
    return words


def _text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, default=str)


def as_options(params: Mapping[str, Any]) -> Iterator[str]:
    """Params as argparse and click read them: `--rate 0.01 --augment`."""
    for name, value in params.items():
        if value is True:
            yield f"--{name}"
        elif value is not False:
            text = _text(value)
            yield from [f"--{name}={text}"] if text.startswith("-") else [f"--{name}", text]


def as_overrides(params: Mapping[str, Any]) -> Iterator[str]:
    """Params in the grammar of Hydra's overrides: `rate=0.01 augment=true`."""
    return (f"{name}={_for_hydra(value)}" for name, value in params.items())


def _for_hydra(value: object) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_for_hydra, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{_for_hydra(item)}' for key, item in value.items())}}}"
    if isinstance(value, bool | int | float):
        return repr(value).lower()
    if _BARE_TEXT.fullmatch(text := str(value)):
        return text
    # Backslashes are doubled only before what is escaped: an interpolation, or a quote.
    text = re.sub(r"(\\*)\$\{", r"\1\1\\${", text)
    text = re.sub(r"(\\+)(?='|\Z)", r"\1\1", text)
    return "'" + text.replace("'", r"\'") + "'"


_EXPANSIONS = {"args": as_options, "overrides": as_overrides}
