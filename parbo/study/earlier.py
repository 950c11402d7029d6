"""`learn_from`: reads a study of a related objective, which guides the search and no more."""

from __future__ import annotations

import logging
import math
import re
from typing import Any

from parbo import checks
from parbo.record.events import Earlier
from parbo.record.goals import Goals
from parbo.record.trial import FINISHED
from parbo.space.parameters import Choice, Float, Int, Parameter
from parbo.space.space import Params, Space
from parbo.space.values import stored
from parbo.study.sources.reading import read_source, source_path
from parbo.study.sources.source import Match, Row, Source

logger = logging.getLogger("parbo")

MOST_TRIALS = 100_000  # all are copied into the journal, as one line

_WORDS_FOR = {  # by sign: the words in a metric's name that tell its direction
    1: {"loss", "error", "err", "cost", "mse", "rmse", "mae", "perplexity", "logloss"},
    -1: {"accuracy", "acc", "auc", "f1", "r2", "precision", "recall", "reward"},
}


def read_earlier(source: object, space: Space, goals: Goals) -> Earlier:
    """The trials in a study's folder or a CSV file, under this study's names. Logs the match."""
    with checks.at("learn_from"):
        path = source_path(source)
    with checks.at(f"learn_from {path}"):
        found = read_source(path, space, goals)
        if space.searched.keys().isdisjoint(found.params):
            raise ValueError(_nothing_in_common(space))
        signs = _signs(found, goals)
        earlier = Earlier(str(path), [], {goal: [] for goal in signs}, [])
        unreadable = []
        for count, row in enumerate(found.rows(with_other_metrics=False)):
            if count == MOST_TRIALS:
                raise ValueError(f"the limit is {MOST_TRIALS:,} trials; export a sample of them")
            _add(row, earlier, space, signs)
            if row.unreadable:
                unreadable.append(f"{row.place}: {row.unreadable}")
        _refuse_if_useless(earlier, space)
    logger.warning("learn_from %s: %s", path, _what_was_matched(earlier, found, space, signs))
    if unreadable:
        logger.warning(
            "learn_from %s: cells in %d of its rows are not used, as in %s",
            *(path, len(unreadable), unreadable[0]),
        )
    return earlier


def _nothing_in_common(space: Space) -> str:
    return (
        f"it has no searched parameter in common with this study, which has "
        f"{checks.show(list(space.searched))}; parameters are matched by name, so rename them "
        "in the space or in a CSV export, or drop it"
    )


def _signs(found: Source, goals: Goals) -> dict[str, int]:
    """For each goal that was matched, what turns the source's values into losses."""
    matches = {goal: found.metrics[goal] for goal in goals.signs if goal in found.metrics}
    if not matches:
        first = next(iter(goals.signs))
        raise ValueError(f"it has no clear result and direction: {found.lacks_metric(first)}")
    return {goal: _sign(match, goals.signs[goal], goal) for goal, match in matches.items()}


def _sign(match: Match, our_sign: int, goal: str) -> int:
    if match.sign is not None:
        return match.sign
    # A table holds no direction. It is ours if the title is our goal's, or a word of that kind.
    words = set(re.findall(r"[a-z0-9]+", match.title.lower()))
    opposed = words & {"neg", "negative", "minus", *_WORDS_FOR[-our_sign]}
    if match.basis == "same" or (words & _WORDS_FOR[our_sign] and not opposed):
        return our_sign
    raise ValueError(
        f"it does not tell the direction of {match.title!r}, which would stand for the goal "
        f"{goal!r}; title the column '{match.title} (min)' or '{match.title} (max)'"
    )


def _add(row: Row, earlier: Earlier, space: Space, signs: dict[str, int]) -> None:
    known = [goal for goal in signs if _is_finite(row.metrics.get(goal))]
    losses = {goal: signs[goal] * row.metrics[goal] for goal in known}
    if row.state not in FINISHED or (row.state == "done" and not losses):
        return
    params = _stored_params(row.params, space)
    if params:
        earlier.params.append(params)
        earlier.states.append(row.state)
        for goal, column in earlier.losses.items():
            column.append(None if row.state == "failed" else losses.get(goal))


def _is_finite(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def _stored_params(params: Params, space: Space) -> Params:
    forms = {}
    for name, value in params.items():
        parameter = space.searched.get(name)
        if isinstance(parameter, Float | Int):
            if _is_finite(form := stored(value)):  # an "auto" or a None has no place on a range
                forms[name] = int(form) if isinstance(parameter, Int) and form % 1 == 0 else form
        elif parameter is not None:
            try:
                forms[name] = parameter.store(value)
            except ValueError:  # it is not listed today
                forms[name] = stored(value)
    return forms


def _refuse_if_useless(earlier: Earlier, space: Space) -> None:
    results = [
        params
        for params, *losses in zip(earlier.params, *earlier.losses.values(), strict=True)
        if any(loss is not None for loss in losses)
    ]
    if not results:
        raise ValueError("none of its trials has both params and a result; drop it")
    if not any(_has_place(space.searched[n], form) for row in results for n, form in row.items()):
        raise ValueError(
            "it has no value in common with this study's lists; list some of its values, or drop it"
        )


def _has_place(parameter: Parameter, form: Any) -> bool:
    """Whether an earlier value says anything about this parameter's values."""
    if isinstance(parameter, Float | Int):
        return True
    try:
        parameter.key(parameter.restore(form))
    except ValueError:
        return not isinstance(parameter, Choice) and _is_finite(form)
    return True


def _what_was_matched(earlier: Earlier, found: Source, space: Space, signs: dict[str, int]) -> str:
    matched = {name for params in earlier.params for name in params}
    goals = [
        f"{found.metrics[goal].title} ({'min' if sign == 1 else 'max'}) as {goal}"
        for goal, sign in signs.items()
    ]
    lists = {
        "matched": [name for name in space.searched if name in matched],
        "it lacks": [name for name in space.searched if name not in matched],
        "not used": [*found.other_params, *(name for name in found.params if name in space.fixed)],
        "goal": goals,
    }
    parts = [f"{label} {', '.join(names)}" for label, names in lists.items() if names]
    return "; ".join([f"{len(earlier.params):,} trials", *parts])
