"""Choose what the influences are summed within: clusters, neighbourhoods, lags or nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from modelcheck.model.design.covariate import Standing
from modelcheck.model.design.design import Design
from modelcheck.model.design.effects import Effects
from modelcheck.model.design.places import Places
from modelcheck.model.design.requested import one_column
from modelcheck.model.design.times import Timeline
from modelcheck.model.inputs.subject import Subject
from modelcheck.model.local.terms import Rows, has_own_terms
from modelcheck.results.finding import Finding
from modelcheck.results.text import label_text
from modelcheck.runtime.arguments import Array
from modelcheck.stats.impact.sandwich import Pooling

# With fewer clusters a robust spread is itself uncertain by over a quarter.
FEWEST_CLUSTERS = 8
_FEWEST_NEIGHBOURHOODS = 12


class Clusters(NamedTuple):
    """The cluster of each row of one variable."""

    name: str
    codes: Array
    labels: Sequence[str]


@dataclass(frozen=True)
class Units:
    """The units of all the terms.

    Attributes
    ----------
    effects
        Those that lie within clusters, whose priors are summed with their clusters' rows.
    clusters, loose
        The names of the first units, and the term that each further unit is.
    """

    pooling: Pooling
    effects: tuple[Effects, ...]
    description: str
    rows: Sequence[Rows]
    clusters: Sequence[str]
    loose: Array
    notes: tuple[str, ...]

    def label(self, unit: int) -> str:
        if unit < len(self.clusters):
            return self.clusters[unit]
        term, starts = self.loose[unit - len(self.clusters)], _starts(self.rows)
        which = np.searchsorted(starts, term, side="right") - 1
        return self.rows[which].label(term - starts[which])


def read_clusters(subjects: Sequence[Subject], cluster: Any) -> list[Clusters | None] | None:
    """Read ``cluster=``, which need only suit one of several variables."""
    if cluster is None or cluster is False:
        return None if cluster is None else [None] * len(subjects)
    found: list[Clusters | None] = []
    errors = []
    for subject in subjects:
        try:
            column = one_column(subject, "cluster", cluster)
        except ValueError as error:
            errors.append(error)
            found.append(None)
            continue
        codes, levels = pd.factorize(column.typed)
        if len(levels) < 3:
            raise ValueError(
                f"cluster={column.name!r} has {len(levels)} group(s), too few for their spread to "
                f"be measured. Name a grouping with {FEWEST_CLUSTERS} or more, or leave it out."
            )
        if column.labels is not None and levels.dtype.kind in "iu":
            levels = [column.labels[i] if i < len(column.labels) else i for i in levels]
        found.append(Clusters(column.name, codes, [label_text(x) for x in pd.Index(levels)]))
    if len(errors) == len(subjects):
        raise errors[0]
    return found


def find_units(
    rows: Sequence[Rows],
    designs: Sequence[Design],
    flagged: Sequence[Finding],
    given: Sequence[Clusters | None] | None,
) -> Units:
    """Sum as ``given``, or else as the design and the ``flagged`` findings suggest."""
    starts, names, series, words, notes = _starts(rows), dict[str, int](), [], [], []
    codes, nested = np.full(starts[-1], -1), dict[str, tuple[Effects, Array]]()
    for part, start in zip(rows, starts, strict=False):
        if part.subject is None:
            if (
                given
                and any(given)
                and part.likelihood.outcome.name in [d.variable for d in designs]
            ):
                raise ValueError(
                    "cluster= cannot be matched to a variable that is written in parts. Write it "
                    "as one pm.Censored."
                )
            continue
        design = designs[part.subject]
        own = [finding for finding in flagged if finding.variable == design.variable]
        chosen = given[part.subject] if given else _suggested(design, own)
        if isinstance(chosen, Timeline):
            series += [start + x for x in in_order(chosen, part.rows)]
            words.append(f"lags of {chosen.name}")
        elif chosen:
            titles = (f"{chosen.name}[{label}]" for label in chosen.labels)
            units = np.array([names.setdefault(x, len(names)) for x in titles])[chosen.codes]
            codes[start : start + len(part.rows)] = units[part.rows]
            nested |= _nested(design, units)
            words.append(f"{len(chosen.labels)} groups of {chosen.name}")
            if len(chosen.labels) < FEWEST_CLUSTERS:
                notes.append(f"With only {words[-1]}, robust_sd is rough, and often too small.")
        if not given:
            notes += _passed_over(design, own, chosen)
    loose, pooling = np.flatnonzero(codes < 0), Pooling(len(codes), series=tuple(series))
    if names:
        codes[loose] = len(names) + np.arange(len(loose))
        codes = np.concatenate([codes, *(units for _, units in nested.values())])
        terms = np.flatnonzero(codes >= 0)
        shape = len(names) + len(loose), len(codes)
        summer = csr_array((np.ones(len(terms)), (codes[terms], terms)), shape)
        pooling = replace(pooling, summer=summer)
    effects = tuple(x for x, _ in nested.values())
    description = " and ".join(dict.fromkeys(words))
    return Units(pooling, effects, description, rows, list(names), loose, tuple(notes))


def in_order(timeline: Timeline, rows: Array | slice = slice(None)) -> list[Array]:
    """Return each series' places among ``rows``, in the order of time."""
    series = timeline.series[rows]
    order = np.lexsort((timeline.times[rows], series))
    return np.split(order, np.flatnonzero(np.diff(series[order])) + 1)


def _starts(rows: Sequence[Rows]) -> Array:
    return np.cumsum([0, *(len(part.rows) for part in rows)])


def _suggested(design: Design, flagged: Sequence[Finding]) -> Clusters | Timeline | None:
    """Follow the first finding of dependence, and otherwise the model's coarsest grouping."""
    for finding in sorted(flagged, key=lambda finding: bool(finding.explained_by)):
        if found := _called_for(design, finding):
            return found
    large = [g for g in design.groupings if g.size >= FEWEST_CLUSTERS]
    read = [g for g in large if g.effects] or [
        g for g in large if g.covariate.standing is Standing.SURE
    ]
    return _grouping(design, min(read, key=lambda g: g.size).name) if read else None


def _grouping(design: Design, name: str) -> Clusters | None:
    for grouping in design.groupings:
        if grouping.name == name and grouping.size >= FEWEST_CLUSTERS:
            return Clusters(name, grouping.codes, grouping.covariate.labels)
    return None


def _called_for(design: Design, finding: Finding) -> Clusters | Timeline | None:
    """Return the sums that allow for a finding's dependence, if it is one and there are any."""
    time, places = design.timeline, design.places
    if finding.diagnosis == "serial dependence" and isinstance(time, Timeline):
        codes, levels = pd.factorize(time.series, sort=True)
        if len(levels) < FEWEST_CLUSTERS:
            return time
        numbered = Clusters(time.within, codes, list(map(str, levels)))
        return _grouping(design, time.within) or numbered
    if finding.diagnosis == "spatial dependence" and isinstance(places, Places):
        return _neighbourhoods(places)
    if finding.diagnosis in ("varying slope", "mean", "correlated outcomes"):
        return _grouping(design, finding.by.rpartition("|")[2])
    return None


def _passed_over(
    design: Design, flagged: Sequence[Finding], chosen: Clusters | Timeline | None
) -> list[str]:
    """Warn of each cause that is a dependence which the sums do not follow."""
    return [
        f"The intervals do not allow for the {finding.title}."
        for finding in flagged
        if not finding.explained_by
        for needed in [_called_for(design, finding)]
        if needed or finding.diagnosis in ("varying slope", "correlated outcomes")
        if not (needed and chosen and needed.name == chosen.name)
    ]


def _neighbourhoods(places: Places) -> Clusters:
    """Give each site to the nearest of some centres, each as far as can be from those before."""
    count = int(max(_FEWEST_NEIGHBOURHOODS, (places.sites.max() + 1) ** 0.4))

    def distances(site: int) -> Array:
        if places.points is None:
            return np.asarray(places.distances)[site]
        return np.linalg.norm(places.points - places.points[site], axis=1)

    nearest = distances(int(distances(0).argmax()))
    cells = np.zeros(len(nearest), int)
    for cell in range(1, count):
        new = distances(int(nearest.argmax()))
        cells[new < nearest], nearest = cell, np.minimum(new, nearest)
    codes, levels = pd.factorize(cells[places.sites])
    return Clusters(f"neighbours in {places.name}", codes, [str(i) for i in range(len(levels))])


def _nested(design: Design, units: Array) -> dict[str, tuple[Effects, Array]]:
    """Find the effects whose rows all lie in one unit, with that unit, or -1 for no rows."""
    found = {}
    for effects in (x for g in design.groupings for x in g.effects if has_own_terms(x)):
        own = np.full(effects.law.template.shape[effects.axis], -1)
        own[effects.entries] = units
        if (own[effects.entries] == units).all():
            found[effects.name] = effects, own
    return found
