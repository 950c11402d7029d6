"""What an objective knows of its trial, and the stand-in for when it is called by hand."""

from __future__ import annotations

import inspect
import socket
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType

from parbo.usercode.modules import is_user_path

_REMEMBERED = "_parbo_trial"  # among the locals of a call, so that it ends with that call


@dataclass(frozen=True)
class Node:
    """This node's place among a trial's nodes. They can meet at the address `first`, on `port`."""

    rank: int
    count: int
    first: str
    port: int

    @classmethod
    def leading(cls, count: int = 1, address: str = "127.0.0.1") -> Node:
        """This node as the first of `count`, with a port that is free now."""
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as probe:
            probe.bind((address, 0))
            return cls(0, count, address, probe.getsockname()[1])


@dataclass(frozen=True)
class CurrentTrial:
    """The trial that an objective is evaluating. If it runs again, only `node` may differ."""

    id: int
    seed: int
    folder: Path
    node: Node = field(default_factory=Node.leading)


def stand_in(asking: FrameType) -> CurrentTrial:
    """A trial with a new folder, which stays the same for the rest of this call of the objective.

    Nothing marks an objective that is called by hand. It is taken to be the innermost function
    that was given a dict, as its params, or else just the function that asks.
    """
    stack = [asking]
    while stack[-1].f_back is not None:
        stack.append(stack[-1].f_back)
    calls = [frame for frame in stack if _was_given_dict(frame)] or [asking]
    for call in calls:
        if _REMEMBERED in call.f_locals:
            remembered: CurrentTrial = call.f_locals[_REMEMBERED]
            return remembered
    trial = CurrentTrial(-1, 0, Path(tempfile.mkdtemp(prefix="trial-")))
    if calls[0].f_code.co_flags & inspect.CO_NEWLOCALS:  # the top level of a script never ends
        calls[0].f_locals[_REMEMBERED] = trial
    return trial


def _was_given_dict(frame: FrameType) -> bool:
    """Whether its first argument is one. A function of a library is no objective."""
    code = frame.f_code
    names = [name for name in code.co_varnames[: code.co_argcount] if name not in ("self", "cls")]
    if not names or not is_user_path(code.co_filename):
        return False
    # By now it may have turned its params into something else.
    return names[0] == "params" or isinstance(frame.f_locals.get(names[0]), dict)
