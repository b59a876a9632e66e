"""What each command does."""

import json
import math
import sys
import warnings
from argparse import Namespace
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import modelcheck as mc
from modelcheck.cli.loading import load_model
from modelcheck.model.inputs.source import open_fit
from modelcheck.reporting.files import require_writable
from modelcheck.reporting.records import as_record
from modelcheck.results.check import CheckResult
from modelcheck.results.comparison import ComparisonWarning
from modelcheck.runtime.settings import keeping_warnings

_LEAST_EXCEEDANCES = 1.2


@keeping_warnings()
def run(arguments: Namespace) -> bool:
    """Run a command and print its result. Return False if that fails ``--fail-below``."""
    if arguments.report:
        require_writable(arguments.report)
    # Whatever a user's model file prints must stay out of the result.
    with redirect_stdout(sys.stderr), warnings.catch_warnings():
        # These are printed among the result's notes.
        warnings.simplefilter("ignore", ComparisonWarning)
        command = {"check": _check, "compare": _compare, "demo": _demo}[arguments.command]
        result = command(arguments)
        needed = _replicates_needed(result, arguments.fail_below)
        if needed and arguments.model and arguments.replicates is None:
            result = command(Namespace(**vars(arguments) | {"replicates": needed}))
    passed = _passes(result, arguments.fail_below)
    text = json.dumps(as_record(result), indent=2) if arguments.json else str(result)
    try:
        written = mc.report(result, arguments.report) if arguments.report else None
    finally:
        # A console that cannot show some character must not lose the verdict.
        encoding = sys.stdout.encoding or "utf-8"
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    if written:
        print(f"Wrote {written}", file=sys.stderr)
    return passed


def _replicates_needed(result: Any, level: float | None) -> int | None:
    """Return how many replicates it takes to reach the level, if the result has too few."""
    if level is None or result.pvalue < level:
        return None
    check = result if isinstance(result, CheckResult) else result.checks[result.best]
    needed = math.ceil(_LEAST_EXCEEDANCES * len(check.variables) / level)
    return needed if needed > check.n_replicates else None


def _passes(result: Any, level: float | None) -> bool:
    # A gate that cannot close would wave every model through.
    if needed := _replicates_needed(result, level):
        raise ValueError(
            f"--fail-below {level:g} might never fail with so few replicates, since no p-value "
            f"falls much below one over their number. Raise the level, or use --replicates "
            f"{needed} with a model or with enough stored draws."
        )
    return level is None or result.pvalue >= level


def _check(arguments: Namespace) -> Any:
    return mc.check(
        _open(arguments.fit),
        model=load_model(arguments.model) if arguments.model else None,
        var_names=arguments.var,
        kind=arguments.kind,
        **_shared(arguments),
    )


def _compare(arguments: Namespace) -> Any:
    paths, specs = arguments.fits, arguments.model or ["-"] * len(arguments.fits)
    if len({path.resolve() for path in paths}) < max(2, len(paths)):
        raise ValueError("compare needs two or more different fits. Name each file once.")
    if len(specs) != len(paths):
        raise ValueError(
            f"There are {len(paths)} fits but {len(specs)} --model options. Give one for each "
            "fit, in order, with - for a fit that has none."
        )
    names = [path.stem for path in paths]
    names = names if len(set(names)) == len(names) else [str(path) for path in paths]
    fits = [_open(path) for path in paths]
    models = [None if spec == "-" else load_model(spec) for spec in specs]
    entries = dict(zip(names, zip(fits, models, strict=True), strict=True))
    return mc.compare(
        entries,
        var_name=arguments.var,
        leave_out=arguments.leave_out,
        min_observations=arguments.min_observations,
        **_shared(arguments),
    )


def _demo(arguments: Namespace) -> Any:
    from modelcheck.cli.demo import fit_newcomb

    return mc.compare(fit_newcomb(arguments.seed), random_seed=arguments.seed)


def _open(path: Path) -> Any:
    tree = open_fit(path)
    if tree is None or not {"posterior", "prior", "observed_data"} & set(tree.children):
        raise ValueError(
            f"{str(path)!r} is not a fit: it has no posterior, prior or observed_data group. "
            "Save what pm.sample returns with idata.to_netcdf."
        )
    return tree


def _shared(arguments: Namespace) -> dict[str, Any]:
    return {"by": arguments.by, "n_replicates": arguments.replicates, "random_seed": arguments.seed}
