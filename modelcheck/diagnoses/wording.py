"""Put a diagnosis into words: what is wrong, how much, where, and what to try."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from modelcheck.results.finding import Profile
from modelcheck.results.text import describe_span


@dataclass(frozen=True)
class _Words:
    """``more`` and ``less`` follow the effect's sign. Effects below ``small`` rarely matter."""

    small: float
    size: str
    more: str
    advice: str
    less: str = ""
    advice_if_less: str = ""


_WORDS = {
    "location": _Words(
        0.1,
        "by {size:.2g} sd",
        "The data lie above the model",
        "Add an intercept, or check any fixed offset.",
        "The data lie below the model",
    ),
    "dispersion": _Words(
        0.1,
        "spread {effect:+.0%}",
        "The data vary more than the model allows",
        "Free the scale; for counts, try a negative binomial or a beta-binomial.",
        "The data vary less than the model expects",
        "Free the scale, or use a likelihood that allows underdispersion.",
    ),
    "skew": _Words(
        0.2,
        "skewness {effect:+.2g}",
        "The data are more right-skewed than the model",
        "Try a skewed likelihood, or a transform of the response.",
        "The data are more left-skewed than the model",
    ),
    "tails": _Words(
        0.3,
        "excess kurtosis {effect:+.2g}",
        "The data have heavier tails than the model",
        "Try a likelihood with heavier tails, such as Student's t.",
    ),
    "outliers": _Words(
        0.0,
        "{size:.1f} sd out",
        "The data have outliers",
        "Check those observations, or try a likelihood with heavier tails.",
    ),
    "shape": _Words(
        0.02,
        "{size:.1%} of the mass misplaced",
        "The data's distribution has another shape than the model's",
        "Look for subgroups, rounding or bounds; try a mixture or another likelihood.",
    ),
    "zeros": _Words(
        0.02,
        "{effect:+.1%} of observations",
        "The data have more zeros than the model",
        "Try a zero-inflated or hurdle likelihood.",
        "The data have fewer zeros than the model",
        "Try a truncated or hurdle likelihood.",
    ),
    "mean": _Words(
        0.1,
        "typically by {size:.2g} sd",
        "The mean is off along {by}",
        "Add {by} to the model, as a predictor or as group effects.",
    ),
    "spread": _Words(
        0.1,
        "typically by {size:.0%}",
        "The spread is off along {by}",
        "Let the scale depend on {by}.",
    ),
    "serial dependence": _Words(
        0.1,
        "autocorrelation {effect:+.2g}",
        "Neighbours along {by} depend on each other",
        "Add an autoregressive, seasonal or smooth term along {by}.",
    ),
    "clustered spread": _Words(
        0.1,
        "autocorrelation {effect:+.2g}",
        "Large errors cluster along {by}",
        "Let the scale change along {by}, as in stochastic volatility.",
    ),
    "prior conflict": _Words(
        0.0,
        "{size:.2g} sd from the likelihood's best fit",
        "The prior conflicts with the data on {by}",
        "Check the units and widen the prior on {by}, or see whether other data pull it away.",
    ),
}
# What to try for a mean that is off, by what the model already does with the covariate.
_MEAN_ADVICE = {
    "fitted": "Try another link function, or nonlinear terms and interactions.",
    "predictor": "Give {by} a transform, a spline or an interaction.",
    "index": "Try effects for {by}, or a wider or heavier-tailed prior on them.",
}


def describe(name: str, by: str, effect: float, role: str = "") -> dict[str, Any]:
    """Return a finding's ``headline``, ``size`` and ``advice``, and whether it is ``small``."""
    words = _WORDS[name]
    fields = {"by": f"the {by}" if role == "fitted" else by, "effect": effect, "size": abs(effect)}
    advice = (words.advice_if_less if effect < 0 else "") or words.advice
    headline = (words.less if effect < 0 else "") or words.more
    return {
        "headline": headline.format(**fields),
        "size": words.size.format(**fields),
        "advice": (_MEAN_ADVICE.get(role, advice) if name == "mean" else advice).format(**fields),
        "small": abs(effect) < words.small,
    }


def locate(name: str, profile: Profile) -> str:
    """Say where a profile strays farthest from its band."""
    if name in ("zeros", "prior conflict", "location", "dispersion"):
        return ""
    reach = profile.reach
    peak = int(np.abs(reach).argmax())
    if name == "outliers" or profile.positions is None:
        worst = [i for i in np.argsort(-np.abs(reach))[:3] if i == peak or abs(reach[i]) > 1]
        return "worst: " + ", ".join(
            f"{profile.labels[i]} ({profile.values[i]:+.2g})" for i in worst
        )
    if profile.axis == "lag":
        return f"strongest at lag {profile.positions[peak]:.0f}"
    inside = np.flatnonzero(reach * np.sign(reach[peak]) < 0.6 * abs(reach[peak]))
    first = inside[inside < peak].max(initial=-1) + 1
    last = inside[inside > peak].min(initial=len(reach)) - 1
    ways = {"mean": ("above", "below"), "spread": ("wider than", "narrower than")}
    way = ways.get(name, ("denser than", "sparser than"))[int(reach[peak] < 0)]
    span = describe_span(profile.positions[first], profile.positions[last])
    return f"data {way} the model where {profile.axis} is {span}"
