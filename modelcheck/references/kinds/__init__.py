"""Where replicates come from: a file for each kind."""

from importlib import import_module

from modelcheck.model.inputs.stored import StoredSubject
from modelcheck.references.base import Reference, Request
from modelcheck.references.kinds import stored

KINDS = ("calibrated", "posterior", "prior", "plugin", "frequentist", "holdout")


def prepare(kind: str, request: Request) -> Reference:
    """Set up a kind's anchors."""
    if isinstance(request.subject, StoredSubject):
        return stored.stored(request, kind)
    # Each kind is imported when asked for, since stored replicates need no PyMC.
    return getattr(import_module(f"{__name__}.{kind}"), kind)(request)
