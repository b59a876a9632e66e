"""Repairs of a Bambi model: its new formula, or its new family."""

import re
from dataclasses import dataclass

from modelcheck.diagnoses.repairs.writer import Change, Curve, Writer
from modelcheck.model.design.covariate import Covariate
from modelcheck.model.design.groupings import MOST_FACTOR_LEVELS
from modelcheck.model.design.places import Places
from modelcheck.model.design.times import Timeline
from modelcheck.model.inputs.source import Formula

_WIDER = {
    "poisson": "negativebinomial",
    "binomial": "beta_binomial",
    "multinomial": "dirichlet_multinomial",
    "zero_inflated_poisson": "zero_inflated_negativebinomial",
    "hurdle_poisson": "hurdle_negativebinomial",
    "exponential": "weibull",
}
_FAMILIES: dict[Change, dict[str, str]] = {
    "wider": _WIDER,
    "tails": _WIDER
    | {"gaussian": "t", "laplace": "t", "gamma": "lognormal", "weibull": "lognormal"},
    "right skew": _WIDER
    | {
        "gaussian": "exgaussian",
        "gamma": "lognormal",
        "weibull": "lognormal",
        "hurdle_gamma": "hurdle_lognormal",
    },
    "left skew": {
        "gaussian": "asymmetriclaplace",
        "lognormal": "gamma",
        "hurdle_lognormal": "hurdle_gamma",
    },
    "zeros": {x: f"zero_inflated_{x}" for x in ("poisson", "negativebinomial", "binomial")},
    "fewer zeros": {x: f"hurdle_{x}" for x in ("poisson", "negativebinomial")},
    "growing spread": _WIDER,
}
# The parameter that sets a family's spread.
_SCALES = ("sigma", "alpha", "kappa", "b", "lam")
# Smooth terms are splines, since Bambi 0.21 cannot build its hsgp() on PyMC 6.5.
_MOST_KNOTS = 8
_CURVES: dict[Curve, tuple[str, ...]] = {
    "line": ("{x}",),
    "log": ("np.log({x})",),
    "square": ("{x}", "I({x} ** 2)"),
    "cube": ("{x}", "I({x} ** 2)", "I({x} ** 3)"),
    "spline": ("bs({x}, df=7)",),
}


@dataclass(frozen=True)
class FormulaWriter(Writer):
    """Writes a formula, a ``bmb.Formula(...)``, or arguments of ``bmb.Model``.

    A column that the data frame lacks is made on a line before the formula.
    """

    formula: Formula

    def intercept(self) -> str:
        if "Intercept" in self.formula.terms or "threshold" in self.formula.parameters:
            return ""
        return self._whole(
            re.sub(r"(?<=~)\s*0\s*\+|[-]\s*1\b|\+\s*0\s*$", "", self.formula.main).strip()
        )

    def has_curve(self, covariate: Covariate, curve: Curve) -> bool:
        if curve == "spline":
            return any(
                re.match(rf"(bs|cr|cc|poly|hsgp)\({re.escape(covariate.name)}\b", x)
                for x in self.formula.terms
            )
        return all(self._has(term.format(x=_quoted(covariate))) for term in _CURVES[curve])

    def curve(self, covariate: Covariate, curve: Curve) -> str:
        if covariate.dated or self.has_curve(covariate, "spline"):
            return ""
        x = _quoted(covariate)
        # A spline holds the polynomial, and a log that fits better takes the line's place.
        replaced = [term.format(x=x) for term in _CURVES["cube"]] if curve == "spline" else []
        if curve == "log" and not self.has_curve(covariate, "square"):
            replaced = [x]
        return self._with([term.format(x=x) for term in _CURVES[curve]], replaced)

    def levels(self, covariate: Covariate) -> str:
        x, is_numeric = (
            _quoted(covariate),
            covariate.levels is not None and len(covariate.labels) > 2,
        )
        return self._with([f"C({x})"], [x]) if is_numeric else self._with([x])

    def effects(self, group: Covariate) -> str:
        return self._with([f"(1|{_quoted(group)})"])

    def product(self, a: Covariate, b: Covariate) -> str:
        mains = [_quoted(x) for x in (a, b) if x.role == "unused"]
        pair = f"{_quoted(a)}:{_quoted(b)}"
        return "" if self._has(f"{_quoted(b)}:{_quoted(a)}") else self._with([*mains, pair])

    def slopes(self, covariate: Covariate, group: Covariate) -> str:
        x, g = _quoted(covariate), _quoted(group)
        if self._has(f"{x}|{g}"):
            return ""
        mains = [x] * (covariate.role == "unused")
        if self._has(g) or self._has(f"C({g})"):
            return self._with([*mains, f"{x}:{g if self._has(g) else f'C({g})'}"])
        if self._has(f"1|{g}") and f"(1|{g})" not in map(_bare, self._parts()):
            return self._with([*mains, f"(0 + {x}|{g})"])
        return self._with([*mains, f"({x}|{g})"], [f"(1|{g})"])

    def group_means(self, covariate: Covariate, group: Covariate) -> str:
        name, column = re.sub(r"\W", "_", f"{covariate.name}_mean"), f"data[{covariate.name!r}]"
        if covariate.numbers is None:
            column = f"({column}.astype(str) == {covariate.labels[-1]!r})"
        formula = self._with([name])
        means = f"{column}.groupby(data[{group.name!r}]).transform('mean')"
        return formula and f"data[{name!r}] = {means}\n{formula}"

    def heavy_effects(self, name: str, group: Covariate) -> str:
        term, spread = (
            name.removesuffix("_offset"),
            2.5 * (self.subject.y.std() if self.formula.family in ("gaussian", "t") else 1),
        )
        prior = (
            f"bmb.Prior('StudentT', nu=3, mu=0, sigma=bmb.Prior('HalfNormal', sigma={spread:.2g}))"
        )
        return f"priors={{{term!r}: {prior}}}, noncentered=False"

    def series(self) -> str:
        time = self.design.timeline
        if not isinstance(time, Timeline) or time.name not in self.subject.source.columns:
            return ""
        if any(c.name == time.name and c.dated for c in self.design.covariates):
            return ""
        x, length = _name(time.name), len(time.times) // (time.series.max() + 1)
        if time.within in self.subject.source.columns:
            size = min(_MOST_KNOTS, max(3, length // 3))
            return self._with([f"(0 + bs({x}, df={size})|{_name(time.within)})"])
        size = min(40, max(4, len(set(time.times)) // 6))
        return self._with([f"bs({x}, df={size})"], [x])

    def field(self) -> str:
        places = self.design.places
        if (
            not isinstance(places, Places)
            or not places.columns
            or set(places.columns) - set(self.subject.source.columns)
        ):
            return ""
        # A surface of splines, with about five rows for each coefficient.
        names = list(map(_name, places.columns))
        size = min(_MOST_KNOTS, max(3, int((len(places.sites) / 5) ** (1 / len(names))) - 1))
        if any(f"bs({names[0]}" in term and ":" in term for term in self.formula.terms):
            return ""
        return self._with([" * ".join(f"bs({x}, df={size})" for x in names)], names)

    def scale(self, covariate: Covariate) -> str:
        parameter = next((name for name in _SCALES if name in self.formula.parameters), None)
        if parameter is None:
            return self.likelihood("wider")
        x = _quoted(covariate)
        term = (
            f"(1|{x})"
            if covariate.numbers is None and len(covariate.labels) > MOST_FACTOR_LEVELS
            else x
        )
        others = list(self.formula.additionals)
        own = next((line for line in others if line.split("~")[0].strip() == parameter), None)
        if own and _bare(term) in map(_bare, _split(own.split("~")[1])):
            return ""
        others = [line for line in others if line != own] + [
            f"{own} + {term}" if own else f"{parameter} ~ {term}"
        ]
        return _as_call(self.formula.main, others)

    def hazard_shape(self, covariate: Covariate) -> str:
        if self.subject.period is None:
            return self.scale(covariate)
        time = self.design.timeline
        return (
            self._with([f"{_quoted(covariate)}:{_name(time.name)}"])
            if isinstance(time, Timeline)
            else ""
        )

    def thresholds(self, covariate: Covariate) -> str:
        return 'family="categorical"'

    def likelihood(self, change: Change) -> str:
        family = _FAMILIES.get(change, {}).get(self.formula.family, "")
        if self.formula.family == "gaussian" and change in ("right skew", "growing spread"):
            # An amount that is far from zero beside its spread has no skew under any such law.
            y = self.subject.y
            family = "gamma" if y.min() > 0 and y.std() > 0.25 * y.mean() else family
        return family and f'family="{family}"' + ', link="log"' * (family == "gamma")

    def _has(self, term: str) -> bool:
        return _bare(term).strip("()").replace("`", "") in {
            _bare(x).strip("()").replace("`", "") for x in (*self.formula.terms, *self._parts())
        }

    def _parts(self) -> list[str]:
        return _split(self.formula.main.split("~", 1)[1])

    def _with(self, terms: list[str], replaced: list[str] | None = None) -> str:
        """Add those of ``terms`` that are new, in place of any of ``replaced``."""
        if not (new := [term for term in terms if not self._has(term)]):
            return ""
        gone = {_bare(term) for term in replaced or ()}
        kept = [part for part in self._parts() if _bare(part) not in gone and part != "1"]
        return self._whole(
            f"{self.formula.main.split('~')[0].strip()} ~ {' + '.join([*kept, *new])}"
        )

    def _whole(self, main: str) -> str:
        others = list(self.formula.additionals)
        return _as_call(main, others) if others else main


def _as_call(main: str, others: list[str]) -> str:
    return f"bmb.Formula({', '.join(map(repr, [main, *others]))})"


def _split(terms: str) -> list[str]:
    """Split at each plus sign that is in no brackets."""
    parts, depth = [""], 0
    for character in terms:
        depth += (character in "([{") - (character in ")]}")
        if character == "+" and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts]


def _bare(term: str) -> str:
    return term.replace(" ", "")


def _name(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z_][\w.]*", name) else f"`{name}`"


def _quoted(covariate: Covariate) -> str:
    return _name(covariate.name)
