"""The script's set-up of `logging`, and how its records get into a trial's log."""

from __future__ import annotations

import logging
import os
import pickle
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TextIO

import cloudpickle

from parbo.usercode.modules import is_user_path


@dataclass(frozen=True)
class _Handler:
    """A handler holds a lock and a stream, so only its description can travel."""

    level: int
    formatter: bytes
    filters: list[bytes]
    file: str | None

    @classmethod
    def of(cls, handler: logging.Handler) -> _Handler:
        file = handler.baseFilename if isinstance(handler, logging.FileHandler) else None
        return cls(handler.level, _pickled(handler.formatter), _pickle_each(handler.filters), file)

    def shape(self, handler: logging.Handler) -> logging.Handler:
        handler.setLevel(self.level)
        handler.setFormatter(pickle.loads(self.formatter))
        handler.filters = _unpickle_each(self.filters)
        return handler


@dataclass(frozen=True)
class LoggerSetup:
    """One logger as the script has it. `handlers` is None for a library's, which makes its own."""

    name: str
    level: int
    propagate: bool
    handlers: list[_Handler] | None
    filters: list[bytes]

    def install(self, undo: ExitStack) -> None:
        """Make this worker's logger the same, but with the trial's log for a console."""
        logger = logging.getLogger(self.name)
        undo.callback(logger.setLevel, logger.level)
        logger.setLevel(self.level)
        if self.handlers is None:
            return
        for name in ("handlers", "filters", "propagate"):
            undo.callback(setattr, logger, name, getattr(logger, name))
        logger.handlers, logger.propagate = [], self.propagate
        logger.filters = _unpickle_each(self.filters)
        if self.handlers:
            widest = min(self.handlers, key=lambda handler: handler.level)
            logger.addHandler(widest.shape(logging.StreamHandler(sys.stderr)))
        for handler in self.handlers:
            if handler.file is not None and os.path.exists(handler.file):  # not on every node
                to_file = logging.FileHandler(handler.file, encoding="utf-8", delay=True)
                undo.callback(to_file.close)
                logger.addHandler(handler.shape(to_file))


def capture() -> list[LoggerSetup]:
    """The loggers of this process that are not as Python makes them."""
    setups = []
    for logger in _loggers():
        if logger.name.partition(".")[0] in ("parbo", "ray"):
            continue
        if _is_a_librarys(logger):
            if logger.level:
                setups.append(LoggerSetup(logger.name, logger.level, True, None, []))
        elif logger.level or logger.handlers or logger.filters or not logger.propagate:
            handlers = [_Handler.of(handler) for handler in _real_handlers(logger)]
            filters = _pickle_each(logger.filters)
            setups.append(
                LoggerSetup(logger.name, logger.level, logger.propagate, handlers, filters)
            )
    return setups


@contextmanager
def copied_to(log: TextIO) -> Iterator[None]:
    """With workers=0: what this process's handlers write goes to the trial's log as well."""
    with ExitStack() as undo:
        for logger in _loggers():
            if handlers := _real_handlers(logger):
                widest = min(handlers, key=lambda handler: handler.level)
                copy = logging.StreamHandler(log)
                copy.setLevel(widest.level)
                copy.formatter, copy.filters = widest.formatter, widest.filters
                logger.addHandler(copy)
                undo.callback(logger.removeHandler, copy)
        yield


def _loggers() -> list[logging.Logger]:
    named = list(logging.root.manager.loggerDict.values())
    return [logging.root, *(logger for logger in named if isinstance(logger, logging.Logger))]


def _real_handlers(logger: logging.Logger) -> list[logging.Handler]:
    return [handler for handler in logger.handlers if not isinstance(handler, logging.NullHandler)]


def _is_a_librarys(logger: logging.Logger) -> bool:
    package = logger.name.partition(".")[0]
    file = getattr(sys.modules.get(package), "__file__", None)
    return package != "__main__" and file is not None and not is_user_path(file)


def _pickled(part: object) -> bytes:
    """A formatter or a filter that cannot travel is left out, which must not stop the run."""
    with suppress(Exception):
        return bytes(cloudpickle.dumps(part))
    return pickle.dumps(None)


def _pickle_each(filters: Iterable[object]) -> list[bytes]:
    return [_pickled(one) for one in filters]


def _unpickle_each(filters: list[bytes]) -> list[Any]:
    return [one for one in map(pickle.loads, filters) if one is not None]
