"""Digests of Python code, without its comments, docstrings, annotations, layout and place."""

from __future__ import annotations

import ast
import dis
import hashlib
import linecache
import warnings
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from types import CodeType
from typing import Any

from parbo.usercode import hook

# Instructions that do nothing, or whose presence depends on what else is in the file.
_PADDING = {"NOP", "PUSH_NULL", "EXTENDED_ARG"}
_REMARKS = {"annotation", "returns", "type_comment", "kind"}  # fields of a syntax tree's nodes

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


def source_digest(text: bytes) -> str:
    """The digest of a file's syntax, or of its bytes if it is not Python."""
    tree = syntax(text)
    return _hash(text if tree is None else _outline(tree))


def code_digest(code: CodeType) -> str:
    """The digest of a function's syntax, which is the same under every version of Python.

    Its bytecode stands in when the source is gone, or no longer says what the function does.
    """
    definition = _definition(code)
    return _hash(_bytecode(code) if definition is None else _outline(definition))


def read_source(path: str) -> bytes:
    try:
        return hook.read(path)
    except OSError:  # a notebook's cells are no files, and it keeps their text here
        return "".join(linecache.getlines(path)).encode()


@lru_cache(maxsize=64)
def syntax(text: bytes) -> ast.Module | None:
    """A file's syntax tree. None if it is not Python."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Python shows them on import
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return None


@lru_cache(maxsize=64)  # a file is asked for once for each of its functions
def parse(text: bytes) -> tuple[ast.Module, CodeType] | None:
    """A file's syntax tree and its code. None if it is not Python."""
    if (tree := syntax(text)) is not None:
        with suppress(SyntaxError, RecursionError), warnings.catch_warnings(action="ignore"):
            return tree, compile(tree, "", "exec", dont_inherit=True)
    return None


def nested_code(code: CodeType) -> Iterator[CodeType]:
    """`code`, and that of every function, class and comprehension inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def instructions(code: CodeType) -> list[dis.Instruction]:
    return [step for step in dis.get_instructions(code) if step.opname not in _PADDING]


def _hash(outline: object) -> str:
    return hashlib.sha256(ascii(outline).encode()).hexdigest()[:16]


def _definition(code: CodeType) -> Definition | None:
    """Where the source defines `code`. Lines may have moved, so it is found by its bytecode."""
    parsed = parse(read_source(code.co_filename))
    if parsed is None:
        return None
    tree, compiled = parsed
    wanted = _bytecode(code)
    for twin in nested_code(compiled):
        if twin.co_qualname == code.co_qualname and _bytecode(twin) == wanted:
            found = [node for node in ast.walk(tree) if _defines(node, twin)]
            return found[-1] if found else None  # type: ignore[return-value]  # the innermost
    return None


def _defines(node: ast.AST, code: CodeType) -> bool:
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
        first = node.decorator_list[0] if node.decorator_list else node
        return (node.name, first.lineno) == (code.co_name, code.co_firstlineno)
    if not isinstance(node, ast.Lambda):
        return False
    # Several lambdas can share a line, so look at the columns of the values that this one loads.
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    loads = [s for s in instructions(code) if "LOAD" in s.opname or "CONST" in s.opname]
    spots = [(s.positions.lineno, s.positions.col_offset) for s in loads if s.positions]
    return code.co_name == "<lambda>" and all(None not in at and start <= at < end for at in spots)


def _outline(tree: ast.AST) -> list[object]:
    """The nodes in order with their fields, but for empty fields, which new Pythons add."""
    outline: list[object] = []
    nodes = [tree]
    for node in nodes:
        outline.append(type(node).__name__)
        for name, field in ast.iter_fields(node):
            if name in _REMARKS or field is None:
                continue
            for item in field if isinstance(field, list) else [field]:
                if not isinstance(item, ast.AST):
                    outline.append((name, item))
                elif not _is_docstring(item):
                    outline.append((name,))
                    nodes.append(item)
    return outline


def _is_docstring(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _bytecode(code: CodeType) -> list[object]:
    steps = instructions(code)
    offsets = [step.offset for step in steps]
    outline: list[object] = [code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]]
    for step in steps:
        argument: Any = step.argval
        if isinstance(argument, CodeType):
            argument = _bytecode(argument)
        elif isinstance(argument, frozenset):  # its order differs between processes
            argument = sorted(map(ascii, argument))
        elif step.opcode in dis.hasjrel:
            argument = bisect_left(offsets, argument)
        else:
            argument = ascii(argument)  # as text, because Python finds 1, 1.0 and True equal
        outline.append((step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), argument))
    return outline
