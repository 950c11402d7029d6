"""Python runs this as it starts, in each child of a trial: it installs parbo's hooks there.

That Python may be another one, without parbo, so the hooks are loaded by their paths.
"""

# mypy: ignore-errors
import os
import sys


def _load(name):
    from importlib.util import module_from_spec, spec_from_file_location

    path = os.path.join(os.path.dirname(_HERE), name + ".py")
    spec = spec_from_file_location("parbo.usercode." + name, path)
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _start():
    import contextlib
    import marshal
    from importlib.machinery import PathFinder
    from importlib.util import module_from_spec

    code = os.environ.get("PARBO_CODE", "")
    if os.path.exists(code):  # a process that outlives its trial may still have the variable
        hook = _load("hook")
        with open(code, "rb") as file:
            files, ledger_fields = marshal.load(file)
        hook.serve(files)
        if ledger_fields:
            _load("comments")
            _load("shell")
            ledger = _load("ledger")
            ledger.listen(ledger.Ledger(*ledger_fields), hook)
            with contextlib.suppress(OSError), open(code + ".used", "w"):
                pass

    last = max(index for index, path in enumerate(sys.path) if path == _HERE)
    hidden = PathFinder.find_spec(__name__, sys.path[last + 1 :])
    if hidden is not None:  # the system or the user has a sitecustomize too
        hidden.loader.exec_module(module_from_spec(hidden))


_HERE = os.path.dirname(__file__)
if sys.version_info >= (3, 8):  # noqa: UP036
    _start()
