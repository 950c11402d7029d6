"""`python -m benchmarks NAME...` prints the tables of docs/benchmarks.md and redraws its plots."""

import importlib
import os
import warnings

import click

# Before NumPy and PyTorch load, so that every contestant gets one thread.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")

MODULES = {
    "evaluations": "evaluations",
    "hints": "hints",
    "early_stopping": "early_stopping",
    "long_sweeps": "evaluations",
    "batch_methods": "evaluations",
    "conditions": "features",
    "constraints": "features",
    "failures": "features",
    "several_goals": "several_goals",
    "noise": "features",
    "cost": "features",
    "warm_start": "features",
    "latency": "latency",
    "busy": "busy",
    "scaling": "scaling",
    "startup": "startup",
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(MODULES)))
def main(names: tuple[str, ...]) -> None:
    """Run the named benchmarks, or all."""
    warnings.filterwarnings("ignore", message=".*experimental")
    for name in names or MODULES:
        benchmark = getattr(importlib.import_module(f"benchmarks.{MODULES[name]}"), name)
        click.echo(f"{name}: {benchmark.__doc__}\n")
        benchmark()


main()
