"""What a generated model is made of, and the rows that it describes. A seed settles both."""

from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from tests.studies.generated.likelihoods import LIKELIHOODS, LINKS

LAYOUTS = ("rows", "rows", "wide", "panel", "shuffled panel", "dated", "places")
COVARIATES = ("normal", "skewed", "binary", "factor", "count", "matrix", "unread")
GROUPED = ("none", "centred", "not centred", "slopes", "crossed", "discrete classes")
# These have a value for each row or depend on all rows, so they cannot be carried to held-out ones.
SMOOTH = ("each row", "HSGP", "latent GP", "latent AR", "change point")
CENSORING = ("right", "left", "both", "by row", "truncated")
UNITS = {"normal": 1e4, "skewed": 1e-4, "count": 1e4}
# Bambi's name for a likelihood.
FAMILIES = {
    "normal": "gaussian",
    "Student": "t",
    "gamma": "gamma",
    "beta": "beta",
    "Poisson": "poisson",
    "negative binomial": "negativebinomial",
    "Bernoulli": "bernoulli",
    "ordinal": "cumulative",
    "nominal": "categorical",
}


@dataclass(frozen=True)
class Recipe:
    """The ingredients of one model.

    Attributes
    ----------
    anchor
        Whether replicates keep the true effects, or may draw new ones.
    level
        A low intercept makes events rare, and counts mostly zero.
    units
        In extreme units the covariates are of size 10⁴ or 10⁻⁴, and their coefficients to match.
    """

    interface: str
    likelihood: str
    link: str
    covariates: tuple[str, ...]
    effects: str
    anchor: str
    censoring: str
    missing: str
    layout: str
    arrays: str
    outcomes: str
    kind: str
    precision: str
    size: str
    level: str
    units: str

    @property
    def ingredients(self) -> list[str]:
        parts = asdict(self)
        covariates = [f"covariate: {name}" for name in parts.pop("covariates") or ["none"]]
        return [*(f"{part}: {value}" for part, value in parts.items()), *covariates]


def recipe_of(rng: np.random.Generator) -> Recipe:
    """Pick each ingredient among those that go with the ones before it."""

    def pick(options):
        return list(options)[rng.integers(len(options))]

    bambi = rng.random() < 0.12
    name = pick(FAMILIES if bambi else LIKELIHOODS)
    law = LIKELIHOODS[name]
    holdout = not bambi and law.holds_out and rng.random() < 0.15
    flat = bambi or holdout or law.joint
    effects = pick(("none", "none", *GROUPED, *(() if holdout else SMOOTH)))
    if bambi:
        # Bambi's predict fails on categories with group effects.
        effects = "none" if name == "nominal" else pick(("none", *GROUPED[:5]))
    elif not law.reads_predictor:
        effects = "none"
    kinds = [x for x in COVARIATES if not (bambi and x == "matrix")]
    covariates = rng.choice(kinds, rng.integers(4), replace=False) if law.reads_predictor else []
    censored = law.bounds is not None and not bambi and rng.random() < 0.4
    missing = law.imputed and not holdout and rng.random() < 0.2
    return Recipe(
        interface="Bambi" if bambi else "PyMC",
        likelihood=name,
        link=next(iter(LINKS[law.scale])) if bambi else pick(LINKS[law.scale]),
        covariates=tuple(sorted(map(str, covariates))),
        effects=effects,
        anchor="effects kept"
        if effects == "none" or holdout
        else pick(("effects kept", "effects redrawn")),
        censoring=pick(CENSORING) if censored else "none",
        missing="some" if missing else "none",
        layout=pick([x for x in LAYOUTS if not (flat and x == "wide")]),
        arrays="frame"
        if bambi
        else "pm.Data"
        if holdout
        else pick(("pm.Data", "pm.Data", "NumPy")),
        outcomes="two" if not (bambi or holdout) and rng.random() < 0.1 else "one",
        kind="holdout" if holdout else "calibrated",
        # A GP's covariance cannot be factorised in single precision.
        precision="single"
        if not bambi and effects != "latent GP" and rng.random() < 0.08
        else "double",
        size="small" if not bambi and rng.random() < 0.15 else "usual",
        level="low" if not bambi and rng.random() < 0.12 else "usual",
        units="extreme" if not bambi and rng.random() < 0.15 else "usual",
    )


@dataclass(frozen=True)
class Rows:
    """The columns of the rows, and the labels of the dimensions over which they are laid out."""

    columns: dict[str, np.ndarray]
    coords: dict[str, pd.Index]
    n_groups: int

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.coords.values()))

    def part(self, span: slice) -> "Rows":
        coords = {dim: labels[span] for dim, labels in self.coords.items()}
        return Rows({name: x[span] for name, x in self.columns.items()}, coords, self.n_groups)


def rows_of(recipe: Recipe, rng: np.random.Generator) -> Rows:
    """Draw every column that a recipe might read. None depends on the response."""
    n_groups, n_times = int(rng.integers(6, 16)), int(rng.integers(5, 10))
    if recipe.size == "small":
        n_groups, n_times = int(rng.integers(4, 7)), int(rng.integers(4, 6))
    n, layout = n_groups * n_times, recipe.layout
    group, time = np.divmod(np.arange(n), n_times)
    if layout == "shuffled panel" or (layout == "panel" and recipe.kind == "holdout"):
        # Held-out rows are the last ones, and each group should have been seen before.
        order = rng.permutation(n) if layout == "shuffled panel" else np.argsort(time, stable=True)
        group, time = group[order], time[order]
    elif layout not in ("wide", "panel"):
        group, time = rng.permutation(group), np.arange(n)
    columns = {
        "normal": rng.normal(size=n),
        "skewed": rng.exponential(size=n) - 1,
        "binary": rng.permutation(np.arange(n) % 3 == 0).astype(float),
        "factor": rng.permutation(np.arange(n) % 3),
        "count": rng.poisson(1.5, n) - 1.0,
        "matrix": rng.normal(0, 0.6, (n, 3)),
        "unread": rng.normal(size=n),
        "dose": rng.uniform(-1, 1, n),
        "subject": group,
        "item": rng.permutation(np.arange(n) % 5),
        "time": time / time.max(),
        "longitude": rng.random(n),
        "latitude": rng.random(n),
        "trials": rng.integers(2, 15, n),
        "reach": rng.uniform(0.7, 1.6, n),
    }
    if recipe.units == "extreme":
        columns |= {name: columns[name] * unit for name, unit in UNITS.items()}
    coords = {"row": pd.RangeIndex(n)}
    if layout == "dated":
        coords = {"date": pd.date_range("2020", periods=n)}
    elif layout == "wide":
        coords = {
            "unit": pd.Index([f"u{i}" for i in range(n_groups)]),
            "week": pd.RangeIndex(n_times),
        }
        columns = {name: x.reshape(n_groups, n_times, *x.shape[1:]) for name, x in columns.items()}
    return Rows(columns, coords, n_groups)
