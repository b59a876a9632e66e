"""What a likelihood is. Each form is a file, and a line of `FORMS`."""

from pytensor.graph import Variable

from modelcheck.model.forms import (
    categories,
    censored,
    chains,
    continuous,
    counts,
    dirichlet_multinomial,
    mixtures,
    multivariate,
    purchases,
    scanned,
    series,
    state_space,
    truncated,
)
from modelcheck.model.forms.base import Form

# The first that matches is taken, and `Form` itself serves whatever is left.
FORMS: tuple[type[Form], ...] = (
    series.Autoregression,
    series.RandomWalk,
    series.Diffusion,
    series.Garch,
    scanned.Scanned,
    series.Summed,
    state_space.Filtered,
    chains.Chain,
    chains.HiddenChain,
    purchases.Customers,
    multivariate.NormalRows,
    multivariate.KroneckerRows,
    multivariate.StudentRows,
    multivariate.Multinomial,
    multivariate.Dirichlet,
    dirichlet_multinomial.DirichletMultinomial,
    censored.Censored,
    truncated.Truncated,
    mixtures.Hurdle,
    mixtures.Mixture,
    categories.Ordered,
    categories.Nominal,
    counts.Binary,
    counts.Successes,
    counts.Counts,
    continuous.Continuous,
)


def form_of(dist: Variable) -> Form:
    """Return the form of a distribution."""
    return next((form for form in FORMS if form.matches(dist)), Form)(dist, form_of)
