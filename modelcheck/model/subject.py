"""Everything that a check needs to know about one variable."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from modelcheck.model.inputs.source import Source, read_source
from modelcheck.model.outcome import Outcome
from modelcheck.runtime.arguments import Array, one_of

if TYPE_CHECKING:
    from modelcheck.model.inputs.posterior import Posterior
    from modelcheck.model.inputs.stored import Stored
    from modelcheck.model.likelihood import Likelihood


@dataclass(frozen=True, eq=False)
class Column:
    """A candidate covariate, with one value for each scored observation.

    ``role`` is ``"predictor"``, ``"index"`` (it picks an effect, and ``labels`` names its values),
    or ``"unused"`` where the likelihood is not known to read it.
    """

    name: str
    values: Array
    role: str
    labels: Sequence[Any] | None = None

    @cached_property
    def typed(self) -> Array:
        """The values, with numbers and dates that were held as objects given their own type."""
        if self.values.dtype != object:
            return self.values
        series = pd.Series(self.values).infer_objects()
        return series.to_numpy("datetime64[ns]") if series.dtype.kind == "M" else series.to_numpy()

    @cached_property
    def numbers(self) -> Array:
        """The values as floats: dates in days from the first, and labels by their codes."""
        values = self.typed
        if values.dtype.kind in "mM":
            return (values - values.min()) / np.timedelta64(1, "D")
        return (values if values.dtype.kind in "biuf" else pd.factorize(values)[0]).astype(float)


@dataclass(frozen=True, eq=False)
class Subject:
    """A variable, with its model and fit or else its stored replicates.

    Attributes
    ----------
    y
        The scored observations; for a latent variable, one draw of it.
    unseen
        For held-out rows, the free variables that the fit knows nothing of.
    named
        The data that ``by=`` may name.
    derived
        Arrays known to be computed from ``y``, such as which values are censored.
    calibration, notes
        The most that any p-value may claim for this variable, and why.
    """

    outcome: Outcome
    y: Array
    source: Source
    likelihood: "Likelihood | None" = None
    posterior: "Posterior | None" = None
    stored: "Stored | None" = None
    latent: bool = False
    unseen: tuple[str, ...] = ()
    named: Mapping[str, Any] = field(default_factory=dict)
    derived: tuple[Array, ...] = ()
    calibration: str = "exact"
    notes: tuple[str, ...] = ()

    def columns(self) -> list[Column]:
        """List the covariates that the model or the stored data offer."""
        from modelcheck.model.design.columns import columns_of

        return columns_of(self)


def read_subjects(
    idata: Any,
    model: Any,
    var_names: Any,
    *,
    seed: int,
    need_fit: bool = True,
    holdout: Any = None,
    potentials: str = "auto",
) -> list[Subject]:
    """Return a subject for each chosen variable: by default, each observed one."""
    one_of("potentials", potentials, ("auto", "prior"))
    source = read_source(idata, model)
    # These imports are local so that stored replicates are checked without loading PyMC.
    if source.model is None:
        from modelcheck.model.inputs.stored import stored_subjects

        return stored_subjects(source, var_names)
    from modelcheck.model.inputs.fitted import fitted_subjects

    return fitted_subjects(source, var_names, seed, need_fit, holdout, potentials == "prior")


def choose(var_names: Any, default: Sequence[str], others: Sequence[str] = ()) -> list[str]:
    """Resolve a name, a list of names, or exclusions written ``"~name"``."""
    if var_names is None:
        return list(default)
    several = isinstance(var_names, list | tuple | set)
    names = [getattr(name, "name", name) for name in (var_names if several else [var_names])]
    known = [*default, *others]
    excluded = [n[1:] for n in names if isinstance(n, str) and n not in known and n.startswith("~")]
    wanted = [name for name in names if name not in [f"~{n}" for n in excluded]]
    for name in (*wanted, *excluded):
        if name not in known:
            raise ValueError(f"There is no variable {name!r} to check. Use one of {known}.")
    chosen = [name for name in (wanted or default) if name not in excluded]
    if not chosen or not names:
        raise ValueError(f"var_names={var_names!r} leaves nothing to check. Use some of {known}.")
    return list(dict.fromkeys(chosen))


def only(subjects: Sequence[Subject]) -> Subject:
    """Return the one subject of a test that takes ``var_name``."""
    if len(subjects) > 1:
        names = [subject.outcome.name for subject in subjects]
        raise ValueError(f"There are several observed variables. Set var_name to one of {names}.")
    return subjects[0]
