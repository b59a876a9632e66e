"""The command line. Nothing heavy is imported until the arguments are known to be good."""

import os
import re
import sys
import traceback
from collections.abc import Sequence

from modelcheck.cli.parser import build_parser

MISFIT, BAD_INPUT, CRASHED, INTERRUPTED, PIPE_CLOSED = 1, 2, 3, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    arguments = build_parser().parse_args(argv)
    try:
        from modelcheck.cli.commands import run

        return 0 if run(arguments) else MISFIT
    except BrokenPipeError:
        # The reader has left, as `head` does, and Python would try to flush once more at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except (ValueError, TypeError, OSError) as error:
        message = re.sub(r"\b(model|by)=(?=[ ,.]|$)", r"--\1", " ".join(str(error).split()))
        print(f"modelcheck: error: {message}", file=sys.stderr)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception:
        # Python's own status for a crash is 1, which a pipeline would take for a misfit.
        traceback.print_exc()
        return CRASHED
