"""Subjects from replicates stored in a fit, with no model at hand."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from modelcheck.model.inputs.foreign import CONVERSIONS
from modelcheck.model.inputs.generated import (
    DOUBTFUL_NAMES,
    LIKELIHOOD_NAMES,
    PLAIN_NAMES,
    sorted_out,
)
from modelcheck.model.inputs.labels import SAMPLE_DIMS, aligned
from modelcheck.model.inputs.source import Source
from modelcheck.model.inputs.subject import Subject, choose
from modelcheck.model.outcome import Outcome
from modelcheck.runtime.arguments import Array, require_finite

# What Stan users call the replicates and the log-likelihood of a variable.
_REPLICATE_NAMES = ("{}", *PLAIN_NAMES, *DOUBTFUL_NAMES)
_LIKELIHOOD_NAMES = ("{}", *LIKELIHOOD_NAMES)
# Bambi names a response by its formula, and its predict ignores what these calls add to the model.
_IGNORED_BY_BAMBI = ("censored(", "truncated(", "weighted(")


@dataclass(frozen=True)
class Draws:
    """A stored variable with dimensions (chain, draw, ...), read a few draws at a time.

    ``array`` may lack the chain dimension, since adding one would load it whole.
    """

    array: xr.DataArray

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape if "chain" in self.array.dims else (1, *self.array.shape)

    def __len__(self) -> int:
        return self.shape[0] * self.shape[1]

    def take(self, indices: Array) -> Array:
        """Read the draws with these ascending numbers, counted chain after chain."""
        if "chain" not in self.array.dims:
            return self.array.variable[indices].values
        chains, draws = np.divmod(indices, self.array.shape[1])
        parts = [
            self.array.variable[chain, draws[chains == chain]].values for chain in np.unique(chains)
        ]
        return np.concatenate(parts)


@dataclass(frozen=True, eq=False, kw_only=True)
class StoredSubject(Subject):
    """A variable known only from a fit. ``replicates`` and ``params`` are by group."""

    tree: xr.DataTree
    observed: Array
    replicates: dict[str, Draws]
    params: dict[str, dict[str, Draws]]
    log_likelihood: Draws | None


def stored_subjects(source: Source, var_names: Any) -> list[StoredSubject]:
    """Return the observed variables that have replicates."""
    tree = xr.DataTree() if source.tree is None else source.tree
    groups = sorted_out({name: child.to_dataset() for name, child in tree.children.items()})
    predictive: list[str] = [
        name for name in ("posterior_predictive", "prior_predictive") if name in groups
    ]
    if "observed_data" not in groups or not predictive:
        raise ValueError(
            "There is no model, and idata lacks stored replicates: it needs the groups "
            f"observed_data and posterior_predictive, but has {list(groups)}. {_remedy(groups)}"
        )
    observed = groups["observed_data"]
    found = {
        str(name): {
            g: x
            for g in predictive
            if (x := _counterparts(groups[g], observed, str(name), _REPLICATE_NAMES))
        }
        for name in observed
    }
    names = [name for name, replicates in found.items() if replicates]
    if not names:
        raise ValueError(
            f"No variable in observed_data {list(observed)} has replicates of the same name and "
            f"shape in {predictive[0]} {list(groups[predictive[0]])}. Rename them to match."
        )
    params: dict[str, dict[str, Draws]] = {
        g: {str(name): _draws(groups[g][name]) for name in groups[g]}
        for g in ("posterior", "prior")
        if g in groups
    }
    named = {str(name): x for name, x in groups.get("constant_data", xr.Dataset()).items()}
    # Stan users often list their predictors among the observed data.
    named |= {name: observed[name] for name in found if name not in names}
    subjects = []
    for name in choose(var_names, names):
        data = observed[name].load()
        patterns = _LIKELIHOOD_NAMES if len(names) == 1 else _LIKELIHOOD_NAMES[:3]
        terms = _counterparts(groups.get("log_likelihood", xr.Dataset()), observed, name, patterns)
        replicates = {g: _the_replicates(name, g, x) for g, x in found[name].items()}
        _refuse_unfaithful(name, groups, tree.attrs)
        outcome = _outcome(name, data, next(iter(replicates.values())))
        [y] = outcome.pick(data.values[None])
        aligned_named = {
            k: aligned(x, list(map(str, x.dims)), outcome.coords, f"constant_data[{k!r}]")
            for k, x in named.items()
        }
        subjects.append(
            StoredSubject(
                outcome=outcome,
                y=y,
                source=source,
                named=aligned_named,
                tree=tree,
                observed=data.values,
                replicates=replicates,
                params=params,
                log_likelihood=terms[0] if terms else None,
            )
        )
    return subjects


def _remedy(groups: dict[str, xr.Dataset]) -> str:
    library = groups.get("posterior", xr.Dataset()).attrs.get("inference_library")
    if library in CONVERSIONS:
        return f"Convert the fit with {CONVERSIONS[library]}."
    return (
        "Pass model=, call from within `with model:`, or add them with "
        "pm.sample_posterior_predictive."
    )


def _outcome(name: str, data: xr.DataArray, replicates: Draws) -> Outcome:
    if data.dtype.kind not in "biuf":
        raise TypeError(
            f"observed_data[{name!r}] holds {data.dtype}. Code it as its replicates are coded."
        )
    require_finite(
        f"observed_data[{name!r}]",
        data.values,
        "Drop those rows from the data and the replicates, or pass model=.",
    )
    first = replicates.take(np.arange(1))
    discrete = bool((first == np.rint(first.astype(float))).all())
    coords = {str(dim): index for dim, index in data.indexes.items()}
    return Outcome(name, data.shape, tuple(map(str, data.dims)), discrete, coords)


def _draws(array: xr.DataArray) -> Draws:
    if "draw" not in array.dims:
        array = array.drop_vars(["sample", *set(SAMPLE_DIMS) - set(array.dims)], errors="ignore")
        array = array.rename(sample="draw") if "sample" in array.dims else array.expand_dims("draw")
    return Draws(array.transpose(*SAMPLE_DIMS, ..., missing_dims="ignore"))


def _counterparts(
    group: xr.Dataset, observed: xr.Dataset, name: str, patterns: tuple[str, ...]
) -> list[Draws]:
    """Return the group's variables that go with an observed one by name and shape, aligned."""
    data, found = observed[name], []
    for stored in (pattern.format(name) for pattern in patterns):
        if stored in group and (stored == name or stored not in observed):
            array, what = _draws(group[stored]).array, f"The stored {stored!r}"
            leading = [dim for dim in SAMPLE_DIMS if dim in array.dims]
            array = aligned(array, list(map(str, data.dims)), dict(data.indexes), what, leading)
            if Draws(array).shape[2:] == data.shape:
                found.append(Draws(array))
    return found


def _the_replicates(name: str, group: str, candidates: list[Draws]) -> Draws:
    """Take the variable of the same name, or else the only one that could be meant."""
    names = [x.array.name for x in candidates]
    if names[0] != name and len(names) > 1:
        raise ValueError(
            f"{group} holds {names}, and any of them could be the replicates of {name!r}. Give the "
            f"one that was drawn with noise that name, as in idata[{group!r}] = "
            f"idata[{group!r}].to_dataset().rename({names[-1]}={name!r})."
        )
    return candidates[0]


def _refuse_unfaithful(name: str, groups: dict[str, xr.Dataset], attrs: dict[Any, Any]) -> None:
    """Refuse replicates that their package is known not to draw from the model."""
    if attrs.get("model_type") == "BG/BB":
        raise ValueError(
            "pymc-marketing's draws from a BetaGeoBetaBinomModel disagree with its density, so "
            "they would reject a correct model. Pass the BetaGeoBetaBinomModel as model=."
        )
    from_bambi = any(x.attrs.get("modeling_interface") == "bambi" for x in groups.values())
    if from_bambi and name.startswith(_IGNORED_BY_BAMBI):
        raise ValueError(
            f"The replicates that Bambi stores for {name!r} are not {name.partition('(')[0]} as "
            "the data are, so they would reject a correct model. Pass the Bambi model as model=."
        )
