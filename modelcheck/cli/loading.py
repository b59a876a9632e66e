"""Load the model that ``--model FILE.py:NAME`` names."""

import runpy
import sys
import traceback
from functools import cache
from pathlib import Path
from typing import Any


def load_model(spec: str) -> Any:
    """Run the file, and return its model, or the model that its function builds."""
    file, _, name = spec.rpartition(":")
    if not file or not name.isidentifier():
        raise ValueError(f"--model {spec!r} is not FILE.py:NAME. Write, say, model.py:model.")
    if not Path(file).is_file():
        raise ValueError(f"There is no file {file!r}. Give --model the path of a Python file.")
    path = Path(file).resolve()
    try:
        names = _names_in(path)
        found = names.get(name)
        # A PyMC model is callable too.
        model = found() if callable(found) and not _is_model(found) else found
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f" at line {frame.lineno}" for frame in frames if frame.filename == str(path)]
        raise ValueError(
            f"Running {spec!r} failed{''.join(lines[-1:])}: {type(error).__name__}: {error}"
        ) from error
    if name not in names:
        models = [key for key, value in names.items() if _is_model(value)]
        hint = f"Use one of {models}." if models else "Define it outside any __main__ block."
        raise ValueError(f"{file!r} defines no {name!r}. {hint}")
    if not _is_model(model):
        raise TypeError(
            f"--model {spec!r} has type {type(model).__name__}. Name a PyMC or Bambi model, or a "
            "function that returns one."
        )
    return model


@cache
def _names_in(path: Path) -> dict[str, Any]:
    # As when Python runs a script, the file may import its neighbours.
    sys.path.insert(0, str(path.parent))
    arguments, sys.argv = sys.argv, [str(path)]
    try:
        return runpy.run_path(str(path))
    finally:
        sys.argv = arguments


def _is_model(value: Any) -> bool:
    homes = (cls.__module__ for cls in type(value).__mro__ if cls.__name__ == "Model")
    return any(home.startswith(("pymc.", "bambi.")) for home in homes)
