"""The words of a finding: what is wrong, how much, where, and what to try."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from modelcheck.results.finding import Profile
from modelcheck.results.text import describe_span

# A region runs from a curve's peak to where it has fallen to this share of it.
_REGION = 0.6


def nowhere(profile: Profile) -> str:
    """Give no place, for a misfit of the whole."""
    return ""


@dataclass(frozen=True, kw_only=True)
class Words:
    """Templates, in which ``{by}``, ``{effect}`` and its absolute ``{size}`` are filled in.

    Attributes
    ----------
    headline, advice
        For a positive effect, and for a negative one unless their ``_if_less`` forms are given.
    size
        It may also be a function of the effect.
    small
        Effects below this rarely change a conclusion.
    where
        Says where the profile strays.
    """

    headline: str
    size: str | Callable[[float], str]
    advice: str
    small: float = 0.0
    where: Callable[[Profile], str] = nowhere
    headline_if_less: str = ""
    advice_if_less: str = ""

    def filled(self, by: str, effect: float) -> tuple[str, str, str]:
        """Return the headline, the size and the advice."""
        headline = (effect < 0 and self.headline_if_less) or self.headline
        advice = (effect < 0 and self.advice_if_less) or self.advice
        fields = {"by": by, "effect": effect, "size": abs(effect)}
        size = self.size(effect) if callable(self.size) else self.size.format(**fields)
        return headline.format(**fields), size, advice.format(**fields)


def literal(text: str) -> str:
    """Protect a user's text inside a template."""
    return text.replace("{", "{{").replace("}", "}}")


def worst_labels(profile: Profile) -> str:
    """Name the farthest point, and up to two more that leave the band."""
    reach = np.abs(profile.reach)
    worst = [i for i in np.argsort(-reach)[:3] if i == reach.argmax() or reach[i] > 1]
    return "worst: " + ", ".join(f"{profile.names[i]} ({profile.values[i]:+.2g})" for i in worst)


def region(more: str, less: str) -> Callable[[Profile], str]:
    """Return a way to say where the data are ``more`` or ``less`` than the model."""

    def where(profile: Profile) -> str:
        if profile.positions is None:
            return worst_labels(profile)
        reach = profile.reach
        peak = int(np.abs(reach).argmax())
        outside = np.flatnonzero(reach * np.sign(reach[peak]) < _REGION * abs(reach[peak]))
        first = outside[outside < peak].max(initial=-1) + 1
        last = outside[outside > peak].min(initial=len(reach)) - 1
        span = describe_span(profile.positions[first], profile.positions[last])
        return f"data {less if reach[peak] < 0 else more} the model where {profile.axis} is {span}"

    return where
