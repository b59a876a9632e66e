"""Repairs of a PyMC model: a few lines in the user's own names.

A new term is called ``extra``, and is to be added to the predictor.
"""

import re
from dataclasses import dataclass

import numpy as np

from modelcheck.diagnoses.repairs.writer import Change, Curve, Writer
from modelcheck.model.design.covariate import Covariate
from modelcheck.model.design.groupings import MOST_FACTOR_LEVELS
from modelcheck.model.design.places import Places
from modelcheck.model.design.spelling import Spelling
from modelcheck.model.design.times import Timeline

_ALPHA, _PSI, _NU = (
    'alpha=pm.Exponential("alpha", 0.1)',
    'psi=pm.Beta("psi", 2, 1)',
    'nu=pm.Gamma("nu", 2, 0.1)',
)
_WIDER = {
    "Poisson": f"NegativeBinomial(mu={{mu}}, {_ALPHA})",
    "Binomial": 'kappa = pm.Exponential("kappa", 0.05)\n'
    "BetaBinomial(n={n}, alpha={p} * kappa, beta=(1 - {p}) * kappa)",
    "ZeroInflatedPoisson": f"ZeroInflatedNegativeBinomial(psi={{psi}}, mu={{mu}}, {_ALPHA})",
    "Exponential": 'Weibull(alpha=pm.LogNormal("shape", 0, 0.5), beta={scale})',
}
_SKEWED = 'SkewNormal(mu={mu}, sigma={sigma}, alpha=pm.Normal("skew", 0, 5))'
_SKEWED_T = (
    'tails = pm.Gamma("tails", 2, 0.2, shape=2)\n'
    "SkewStudentT(a=tails[0], b=tails[1], mu={mu}, sigma={sigma})"
)
_MIXTURE = (
    'gap = pm.HalfNormal("gap", {spread})\n'
    "modes = pm.math.stack([{mu} - gap, {mu} + gap], axis=-1)\n"
    'NormalMixture(w=pm.Dirichlet("w", [2, 2]), mu=modes, sigma={sigma})'
)
# The new distribution, by the old one, after any lines that it needs.
# Braces hold the names of the old one's parameters.
_LAWS: dict[Change, dict[str, str]] = {
    "wider": _WIDER | {"Normal": 'Normal(mu={mu}, sigma=pm.HalfNormal("noise", {spread}))'},
    "tails": _WIDER | {"Normal": f"StudentT({_NU}, mu={{mu}}, sigma={{sigma}})"},
    "right skew": _WIDER | {"Normal": _SKEWED, "StudentT": _SKEWED_T},
    "left skew": {"Normal": _SKEWED, "StudentT": _SKEWED_T},
    "modes": {"Normal": _MIXTURE},
    "zeros": {
        "Poisson": f"ZeroInflatedPoisson({_PSI}, mu={{mu}})",
        "NegativeBinomial": f"ZeroInflatedNegativeBinomial({_PSI}, mu={{mu}}, alpha={{alpha}})",
        "Binomial": f"ZeroInflatedBinomial({_PSI}, n={{n}}, p={{p}})",
    },
    "fewer zeros": {
        "Poisson": f"HurdlePoisson({_PSI}, mu={{mu}})",
        "NegativeBinomial": f"HurdleNegativeBinomial({_PSI}, mu={{mu}}, alpha={{alpha}})",
    },
    "growing spread": _WIDER,
}


@dataclass(frozen=True)
class CodeWriter(Writer):
    """``per_sd`` is the size of the noise on the predictor's scale, which sets the new priors."""

    spelling: Spelling
    per_sd: float

    def intercept(self) -> str:
        return self._added(f'pm.Normal("intercept", 0, {_rounded(10 * self.per_sd)})')

    def curve(self, covariate: Covariate, curve: Curve) -> str:
        if covariate.dated:
            return ""
        x, name = _code(covariate.name), _word(covariate.name)
        numbers = np.asarray(covariate.numbers)
        standard = f"{_centred(covariate)} / {numbers.std():.3g}"
        if curve == "spline":
            return self._process(f"f_{name}", f"({standard})[:, None]", [20], -0.5)
        if curve == "log":
            width = 2 * self.per_sd / np.log(numbers).std()
            return self._added(
                f'pm.Normal("b_log_{name}", 0, {_rounded(width)}) * pm.math.log({x})'
            )
        powers = range(
            1 + self.has_curve(covariate, "line"), {"line": 2, "square": 3, "cube": 4}[curve]
        )
        terms = [
            f'pm.Normal("b_{name}_{k}", 0, {self._width}) * z' + f"**{k}" * (k > 1) for k in powers
        ]
        return self._added(" + ".join(terms), f"z = {standard}")

    def levels(self, covariate: Covariate) -> str:
        return self._added(
            self._unpooled(f"b_{_word(covariate.name)}_level", self._width, covariate)
        )

    def effects(self, group: Covariate) -> str:
        return self._added(self._pooled(f"{_word(group.name)}_effect", 2 * self.per_sd, group))

    def product(self, a: Covariate, b: Covariate) -> str:
        name = f"b_{_word(a.name)}_{_word(b.name)}"
        factors = [c for c in (a, b) if not _is_number(c)]
        numbers = [c for c in (a, b) if _is_number(c)]
        width = 2 * self.per_sd / np.prod([np.std(np.asarray(c.measure)) for c in numbers])
        coefficient = f'pm.Normal("{name}", 0, {_rounded(width)})'
        if factors:
            coefficient = self._unpooled(name, _rounded(width), *factors)
        return self._added(" * ".join([coefficient, *(_code(c.name) for c in numbers)]))

    def slopes(self, covariate: Covariate, group: Covariate) -> str:
        name = f"{_word(covariate.name)}_slope"
        if not _is_number(covariate):
            return self._added(self._pooled(name, 2 * self.per_sd, group, covariate))
        width = 2 * self.per_sd / np.std(np.asarray(covariate.measure))
        return self._added(f"{self._pooled(name, width, group)} * {_centred(covariate)}")

    def varying_parameter(self, name: str, group: Covariate) -> str:
        word, old = _word(name), _code(name)
        if name.split("[")[0] in self.spelling.positive:
            new = f"{old} * pm.math.exp({self._pooled(word, 0.5, group)})"
        else:
            new = f"{old} + {self._pooled(word, 1.0, group)}"
        return f"{word}_by_group = {new}\n# Use {word}_by_group in place of {name}."

    def group_means(self, covariate: Covariate, group: Covariate) -> str:
        if not _is_number(covariate):
            return ""
        x, g, size = _code(covariate.name), self._index(group), len(group.labels)
        width = 2 * self.per_sd / np.std(np.asarray(covariate.measure))
        sums = f"pt.zeros({size})[{g}].inc({x}) / pt.zeros({size})[{g}].inc(1.0)"
        return self._added(
            f'pm.Normal("b_mean_{_word(covariate.name)}", 0, {_rounded(width)}) * means[{g}]',
            f"means = {sums}  # pt is pytensor.tensor",
        )

    def heavy_effects(self, name: str, group: Covariate) -> str:
        return (
            f"pm.StudentT({name!r}, nu=3, ...)  # In place of the normal, with its other arguments."
        )

    def series(self) -> str:
        time = self.design.timeline
        if not isinstance(time, Timeline):
            return ""
        if self.subject.outcome.time_axis is not None:
            return ""
        group = next((c for c in self.design.covariates if c.name == time.within), None)
        if time.series.any() and group is None:
            return ""
        shape: tuple[int, ...] = (len(np.unique(time.times)),)
        at = f"np.unique({self._values(time.name)}, return_inverse=True)[1]"
        if group:
            shape, at = (len(group.labels), *shape), f"{self._index(group)}, {at}"
        return self._added(
            f'pm.HalfNormal("drift_sd", {self._width}) * drift[{at}]',
            'rho = pm.Uniform("rho", -1, 1, shape=1)',
            f'drift = pm.AR("drift", rho, init_dist=pm.Normal.dist(), ar_order=1, shape={shape})',
        )

    def field(self) -> str:
        places = self.design.places
        if not isinstance(places, Places) or places.points is None or not places.columns:
            return ""
        size, reach = len(places.columns), np.log(np.ptp(places.points, axis=0).max() / 6)
        points = f"pm.math.stack([{', '.join(map(_code, places.columns))}], axis=1)"
        return self._process("field", points, [16 if size == 2 else 7] * size, reach)

    def scale(self, covariate: Covariate) -> str:
        if self.spelling.law in _WIDER:
            return self.likelihood("wider")
        return self._multiplied("scale", covariate)

    def hazard_shape(self, covariate: Covariate) -> str:
        if self.subject.period is not None:
            return ""
        return (
            self.likelihood("wider")
            if self.spelling.law == "Exponential"
            else self._multiplied("shape", covariate)
        )

    def thresholds(self, covariate: Covariate) -> str:
        lines = self._factor("spacing", covariate)
        return f"{lines}\n# Multiply the cutpoints by factor[:, None], which spreads them out."

    def likelihood(self, change: Change) -> str:
        law = _LAWS.get(change, {}).get(self.spelling.law, "")
        if not law or (
            change == "wider" and self.spelling.law == "Normal" and self.spelling.is_scale_free
        ):
            return ""
        names = self.spelling.names | {"spread": _rounded(self.subject.y.std())}
        filled = re.sub(r"\{(\w+)\}", lambda found: names.get(found[1], found[1]), law)
        *before, call = filled.splitlines()
        family, arguments = call.removesuffix(")").split("(", 1)
        name, observed = self.subject.outcome.name, names["observed"]
        return "\n".join([*before, f"pm.{family}({name!r}, {arguments}, observed={observed})"])

    @property
    def _width(self) -> str:
        return _rounded(2 * self.per_sd)

    def _added(self, term: str, *before: str) -> str:
        return "\n".join(
            [
                *before,
                f"extra = {term}",
                f"# Add extra to the predictor of {self.subject.outcome.name}.",
            ]
        )

    def _process(self, name: str, points: str, bases: list[int], log_range: float) -> str:
        """Return a Gaussian process over ``points``, with so many basis functions on each axis."""
        return self._added(
            f'pm.gp.HSGP(m={bases}, c=1.5, cov_func=cov).prior("{name}", {points})',
            f'height = pm.HalfNormal("{name}_height", {self._width})',
            f'reach = pm.LogNormal("{name}_range", {log_range:.2g}, 0.7)',
            f"cov = height**2 * pm.gp.cov.Matern32({len(bases)}, reach)",
        )

    def _multiplied(self, what: str, covariate: Covariate) -> str:
        factor, name = self._factor(what, covariate), self.subject.outcome.name
        return f"{factor}\n# Multiply the {what} of {name} by factor."

    def _factor(self, what: str, covariate: Covariate) -> str:
        name = f"{what}_by_{_word(covariate.name)}"
        if _is_number(covariate):
            width = 0.5 / np.std(np.asarray(covariate.measure))
            log = f'pm.Normal("{name}", 0, {_rounded(width)}) * {_centred(covariate)}'
        elif len(covariate.labels) > MOST_FACTOR_LEVELS:
            log = self._pooled(name, 0.7, covariate)
        else:
            log = self._unpooled(name, "0.7", covariate)
        return f"factor = pm.math.exp({log})"

    def _pooled(self, name: str, width: float, *groups: Covariate) -> str:
        shape, at = self._cells(groups)
        spread = f'pm.HalfNormal("{name}_sd", {_rounded(width)})'
        return f'{spread} * pm.Normal("{name}_z", shape={shape})[{at}]'

    def _unpooled(self, name: str, width: str, *factors: Covariate) -> str:
        shape, at = self._cells(factors)
        axes = f"n_zerosum_axes={len(factors)}, " * (len(factors) > 1)
        return f'pm.ZeroSumNormal("{name}", {width}, {axes}shape={shape})[{at}]'

    def _cells(self, groups: tuple[Covariate, ...]) -> tuple[tuple[int, ...], str]:
        return tuple(len(g.labels) for g in groups), ", ".join(map(self._index, groups))

    def _index(self, covariate: Covariate) -> str:
        """Return the groups' numbers: the array itself if it counts from zero."""
        levels = covariate.levels
        counts = levels is not None and np.array_equal(levels, np.arange(len(levels)))
        if covariate.role == "index" or (counts and covariate.is_whole):
            return _code(covariate.name)
        return f"np.unique({self._values(covariate.name)}, return_inverse=True)[1]"

    def _values(self, name: str) -> str:
        return _code(name) + ".eval()" * (name.split("[")[0] in self.spelling.data)


def _is_number(covariate: Covariate) -> bool:
    two_numbers = (
        len(covariate.labels) == 2 and covariate.levels is not None and covariate.role != "index"
    )
    return not covariate.dated and (covariate.numbers is not None or two_numbers)


def _rounded(width: float) -> str:
    """Write a prior's width to one figure, and with no exponent unless it needs one."""
    return f"{float(f'{width:.1g}'):g}"


def _centred(covariate: Covariate) -> str:
    mean = np.mean(np.asarray(covariate.measure))
    return f"({_code(covariate.name)} {'-' if mean >= 0 else '+'} {abs(mean):.4g})"


def _word(name: str) -> str:
    return re.sub(r"\W+", "_", name).strip("_")


def _code(name: str) -> str:
    """Return how an array is written: by its name, or as a column of a matrix."""
    column = re.fullmatch(r"(\w+)\[(\d+)\]", name)
    return f"{column[1]}[..., {column[2]}]" if column else _word(name)
