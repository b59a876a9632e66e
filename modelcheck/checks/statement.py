"""What was checked, in words: the model, and how well it was sampled."""

from typing import TYPE_CHECKING, cast

import numpy as np

from modelcheck.model.inputs.stored import StoredSubject
from modelcheck.model.inputs.subject import Subject
from modelcheck.runtime.arguments import Array
from modelcheck.stats.effective_draws import bulk_ess, stickiness
from modelcheck.stats.mixing import FEWEST_DRAWS, rhat

if TYPE_CHECKING:
    from modelcheck.model.inputs.modelled import ModelledSubject

_MOST_LINES = 60
# So many elements of each variable are screened, and the worst few of all are measured.
_MOST_ELEMENTS, _N_MEASURED = 100, 2
# The advice of Stan and PyMC. It is stricter than what a check needs.
_GOOD_RHAT, _GOOD_ESS = 1.01, 400


def model_lines(subject: Subject) -> tuple[str, ...]:
    """Return any formula, and each variable's distribution as PyMC writes it."""
    source = subject.source
    if source.model is None:
        return ()
    lines = []
    if formula := source.formula:
        lines += [formula.main, *formula.additionals, f"family: {formula.family}", ""]
    try:
        written = [line.strip() for line in source.model.str_repr().splitlines()]
    except (AssertionError, AttributeError, TypeError, ValueError):
        # PyMC cannot write every graph, and the verdict must not depend on that.
        written = [f"PyMC cannot print this model of {', '.join(source.model.named_vars)}."]
    written = [line for line in written if " = Data" not in line]
    if len(written) > _MOST_LINES:
        half = _MOST_LINES // 2
        written = [*written[:half], f"({len(written) - 2 * half} more)", *written[-half:]]
    return (*lines, *written)


def sampler_health(subject: Subject) -> str:
    """Return the size of the fit, its divergences, and the worst R-hat and effective size."""
    tree, draws = subject.source.tree, _draws(subject)
    if tree is None or not draws:
        return ""
    n_chains, n_draws, _ = next(iter(draws.values())).shape
    stats = tree.children["sample_stats"].variables if "sample_stats" in tree.children else {}
    count = int(stats["diverging"].values.sum()) if "diverging" in stats else None
    text = f"{n_chains} chain{'s' * (n_chains > 1)} of {n_draws:,} draws"
    if count is not None:
        text += f", with {count or 'no'} divergence{'s' * (count != 1)}"
    if n_draws < FEWEST_DRAWS:
        return f"{text}. They are too few to judge."
    with np.errstate(all="ignore"):
        screened = [(x, name, i) for name in draws for i, x in enumerate(stickiness(draws[name]))]
    worst = sorted((entry for entry in screened if entry[0] > 0), reverse=True)[:_N_MEASURED]
    if not worst:
        return f"{text}. They do not vary."
    chains = np.stack([draws[name][..., i] for _, name, i in worst], axis=2)
    sizes, disagreement = [bulk_ess(x) for x in np.moveaxis(chains, 2, 0)], rhat(chains).max()
    text += (
        f". Among the slowest parameters, R-hat reaches {disagreement:.2f}, and the effective "
        f"sample size falls to {min(sizes):,.0f} (for {worst[np.argmin(sizes)][1]})."
    )
    if count or round(disagreement, 2) > _GOOD_RHAT or min(sizes) < _GOOD_ESS:
        text += (
            f" Estimates are usually trusted with no divergences, R-hat up to {_GOOD_RHAT} and an "
            f"effective size of {_GOOD_ESS}."
        )
    return text


def _draws(subject: Subject) -> dict[str, Array]:
    """Return some elements of each parameter, as (chains, draws, elements)."""
    if isinstance(subject, StoredSubject):
        # A stored fit may hold a value for every row, and may be far larger than the memory.
        found = {
            name: x.array.values.reshape(*x.shape[:2], -1)
            for name, x in subject.params.get("posterior", {}).items()
            if 0 < np.prod(x.shape[2:]) <= _MOST_ELEMENTS and x.array.dtype.kind in "iuf"
        }
    elif fit := cast("ModelledSubject", subject).posterior:
        found = {
            n: x.reshape(fit.n_chains, fit.n_draws, -1) for n, x in fit.draws.items() if x.size
        }
    else:
        return {}
    return {name: x[..., :: -(-x.shape[2] // _MOST_ELEMENTS)] for name, x in found.items()}
