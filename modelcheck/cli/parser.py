"""The command line's arguments."""

from argparse import ArgumentParser, ArgumentTypeError
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from modelcheck.model.inputs.foreign import refuse_unconverted
from modelcheck.version import __version__

_STATUS = (
    "Exit status: 0 if the command ran, 1 if the p-value is under --fail-below, 2 for bad input."
)
_MODEL = "a Python file, and the name in it of the model or of a function that returns it"


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"modelcheck: error: {message}. See {self.prog} --help.\n")


def build_parser() -> ArgumentParser:
    """Return the parser of ``modelcheck`` and its commands."""
    parser = _Parser(
        prog="modelcheck",
        description="Test whether a PyMC model fits its data, and find where it does not.",
        epilog=_STATUS,
    )
    parser.add_argument("--version", action="version", version=f"modelcheck {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> ArgumentParser:
        description = f"{summary[0].upper()}{summary[1:]}."
        return commands.add_parser(name, help=summary, description=description, epilog=_STATUS)

    check = command("check", "test one saved fit")
    check.add_argument("fit", type=_fit, metavar="FIT.nc", help="a netCDF file or a zarr store")
    check.add_argument(
        "--model",
        metavar="FILE.py:NAME",
        help=f"{_MODEL}; without it, the replicates stored in the fit are used",
    )
    check.add_argument(
        "--var", action="append", metavar="NAME", help="a variable to check; may be repeated"
    )
    check.add_argument(
        "--kind",
        default="calibrated",
        choices=["calibrated", "posterior", "prior", "plugin", "frequentist"],
        help="where replicates come from (default: calibrated)",
    )
    _add_shared(check, "the p-value")

    compare = command("compare", "rank several fits to the same data, and test each")
    compare.add_argument("fits", type=_fit, nargs="+", metavar="FIT.nc", help="two or more fits")
    compare.add_argument(
        "--model",
        action="append",
        metavar="FILE.py:NAME",
        help=f"{_MODEL}; give one for each fit, in order, with - for a fit that has none",
    )
    compare.add_argument(
        "--var", metavar="NAME", help="the observed variable, if there are several"
    )
    compare.add_argument(
        "--leave-out",
        metavar="WHAT",
        help="observation, future, or the name of a grouping (default: future for a time series, "
        "and otherwise observation)",
    )
    compare.add_argument(
        "--min-observations",
        type=_natural,
        metavar="N",
        help="the steps that are given before the future is left out (default: a fifth)",
    )
    _add_shared(compare, "the p-value of the first-ranked model")

    demo = command("demo", "fit and test two models of Newcomb's speed-of-light measurements")
    _add_output(demo)
    demo.set_defaults(report=Path("modelcheck-demo.html"), seed=1882, fail_below=None)
    return parser


def _add_shared(parser: ArgumentParser, judged: str) -> None:
    parser.add_argument(
        "--by",
        action="append",
        metavar="NAME",
        help="a further covariate from the fit's or the model's data; may be repeated",
    )
    parser.add_argument(
        "--replicates",
        type=_natural,
        metavar="N",
        help="replicated data sets (default: 500 to 2000, by the size of the data, or what "
        "--fail-below needs)",
    )
    parser.add_argument(
        "--fail-below", type=_level, metavar="P", help=f"exit with status 1 if {judged} is under P"
    )
    _add_output(parser)


def _add_output(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--report",
        type=Path,
        metavar="OUT.html",
        help="write a self-contained report here; only an HTML file is replaced",
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of the verdict")
    parser.add_argument("--seed", type=_natural, metavar="N", help="make the run repeatable")


def _fit(text: str) -> Path:
    # Said here, or several chains' files would only be called too many arguments.
    try:
        refuse_unconverted(text)
    except (ValueError, OSError) as error:
        raise ArgumentTypeError(str(error).rstrip(".")) from error
    return Path(text)


def _natural(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number from 0 up")
    return int(text)


def _level(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < 1:
            return float(text)
    raise ArgumentTypeError(f"{text!r} is not a number between 0 and 1, such as 0.01")
