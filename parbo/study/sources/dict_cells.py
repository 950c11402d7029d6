"""Spreads a column of dicts over a column per key, as in `config.lr`.

That is what a data frame of W&B's runs or of Hyperopt's trials holds once it is saved.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator

from parbo.study.sources.spreadsheet import Sheet

_TITLES = ("params", "config", "hyperparameters", "summary", "metrics", "result", "misc")


def spread_dicts(sheet: Sheet, is_one_value: Callable[[str], bool]) -> None:
    """Add the columns to `sheet`. A dict under a title that `is_one_value` stays whole."""
    for column, title in enumerate(list(sheet.header)):
        if title not in _TITLES or is_one_value(title):
            continue
        rows = [dict(_cells(title, cell, is_one_value)) for cell in sheet.column(column)]
        for key in dict.fromkeys(key for row in rows for key in row):
            # scikit-learn gives each parameter both ways, but in its own column a None is empty.
            twin = key.replace("params.", "param_", 1)
            sheet.fill(twin if twin in sheet.header else key, [row.get(key, "") for row in rows])


def _cells(title: str, cell: str, is_one_value: Callable[[str], bool]) -> Iterator[tuple[str, str]]:
    try:  # parsed, and never run
        node = ast.parse(cell, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return  # such as a dict that holds <function f>
    if isinstance(node, ast.Dict):
        yield from _leaves(title, node, is_one_value)


def _leaves(
    title: str, node: ast.expr, is_one_value: Callable[[str], bool]
) -> Iterator[tuple[str, str]]:
    if isinstance(node, ast.Dict) and not is_one_value(title):
        for key, value in zip(node.keys, node.values, strict=True):
            if isinstance(key, ast.Constant):
                yield from _leaves(f"{title}.{key.value!s}", value, is_one_value)
    else:
        yield title, _text(node)


def _text(node: ast.expr) -> str:
    match node:
        case ast.Call(func=ast.Attribute(value=ast.Name("np")), args=[number]):
            return _text(number)  # np.float64(0.1)
        case ast.Constant(value):
            return str(value)
    return ast.unparse(node)
