"""Calls the schedulers' own programs, such as sbatch and kubectl."""

from __future__ import annotations

import subprocess


class Refused(OSError):
    """A scheduler has answered with an error."""


def call(*command: str, text: str = "", seconds: float = 30) -> str:
    """The output of a command that is given `text` to read."""
    try:
        done = subprocess.run(
            command,
            input=text.encode(errors="surrogateescape"),
            capture_output=True,
            timeout=seconds,
            check=False,
        )
    except FileNotFoundError:
        raise OSError(f"there is no {command[0]} on the PATH; use a host that has it") from None
    except subprocess.TimeoutExpired:
        raise TimeoutError(f"{command[0]} has not answered in {seconds:g} s; try again") from None
    if done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").split())[:600]
        raise Refused(said or f"{command[0]} ended with status {done.returncode}")
    return done.stdout.decode(errors="replace")
