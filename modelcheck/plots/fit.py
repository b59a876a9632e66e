"""The data against the model, on the data's own scale."""

from collections.abc import Sequence
from typing import Any

from arviz_plots import PlotCollection

from modelcheck.plots.drawing import draw
from modelcheck.plots.fit_panels import VISUALS, View
from modelcheck.plots.headings import heading, namer, require_check
from modelcheck.results.check import CheckResult
from modelcheck.results.portrait import Curves, Portrait
from modelcheck.runtime.arguments import one_of

# What each kind needs, which is also why a variable may lack it.
KINDS = {
    "qq": "normal scores that have an order",
    "worm": "normal scores that have an order",
    "percentiles": "amounts without survey weights",
    "histogram": "a continuous variable",
    "rootogram": "counts",
    "bars": "a binary, ordered or nominal variable",
    "reliability": "a binary variable whose chance varies",
    "survival": "lifetimes, or values censored on the right",
    "quantiles": "uncensored amounts without survey weights, and a covariate (by= in check)",
    "mean": "an uncensored variable, and a covariate (by= in check)",
    "groups": "a covariate and a grouping (by='x|group' in check)",
    "map": "two coordinates (place= in check)",
}
_ALONE, _TOGETHER, _SMALL = (720, 400), (450, 320), (290, 210)


def plot_fit(
    result: CheckResult,
    *,
    kind: str = "auto",
    by: str | Sequence[str] | None = None,
    var_names: str | Sequence[str] | None = None,
    plot_collection: PlotCollection | None = None,
    backend: str | None = None,
    labeller: Any = None,
    visuals: Any = None,
    **pc_kwargs: Any,
) -> PlotCollection:
    """Draw the data against the model, in a band that holds the whole curve of 95% of replicates.

    The replicates are those of the check, each refitted. So the data of a correct model leave the
    band anywhere only about one time in twenty.

    Parameters
    ----------
    result
        What `check` returned, or the same read from a file.
    kind
        ``"auto"`` picks the usual picture for such data. The others are ``"qq"``, ``"worm"``,
        ``"percentiles"``, ``"histogram"``, ``"rootogram"``, ``"bars"``, ``"reliability"``,
        ``"survival"``, ``"quantiles"``, ``"mean"``, ``"groups"`` and ``"map"``.
    by
        The covariate, time or grouping to draw along, or a list of them. ``"x|group"`` names both
        for small multiples.
    var_names
        The variables to show; by default all that have such a picture.
    visuals
        Takes ``observations``, ``bars``, ``band``, ``model``, ``curve``, ``points``, ``outside``,
        ``heatmap`` and ``reference_line``, and the text visuals of `plot_check`.
    plot_collection, backend, labeller, **pc_kwargs
        As in `plot_check`.

    Examples
    --------
    >>> import modelcheck as mc, pymc as pm
    >>> with pm.Model():
    ...     _ = pm.Normal("y", pm.Normal("mu", 25, 5), 5, observed=mc.load_newcomb())
    ...     result = mc.check(None, kind="plugin", params={"mu": 27}, random_seed=0)
    >>> usual = mc.plot_fit(result, backend="none")
    >>> worm = mc.plot_fit(result, kind="worm", backend="none")
    """
    require_check(result)
    one_of("kind", kind, ("auto", *KINDS))
    views = fit_views(result, kind, by, var_names, labeller)
    title, size = heading(result, labeller), _ALONE if len(views) == 1 else _TOGETHER
    if len(views) == 1 and views[0].has_facets:
        panels, title = views[0].facets(), f"{title}\n{views[0].title.replace('\n', '; ')}"
        rows = -(-len(panels) // 4)
        pc_kwargs.setdefault("col_wrap", -(-len(panels) // rows))
        size = _SMALL if rows > 1 else (_SMALL[0], _TOGETHER[1])
    else:
        panels = [view.panel() for view in views]
    return draw(
        panels,
        VISUALS,
        title=title,
        panel_size=size,
        plot_collection=plot_collection,
        backend=backend,
        visuals=visuals,
        **pc_kwargs,
    )


def fit_views(
    result: CheckResult,
    kind: str = "auto",
    by: Any = None,
    var_names: Any = None,
    labeller: Any = None,
) -> list[View]:
    """Find the pictures of `plot_fit`."""
    names = list(by) if isinstance(by, list | tuple) and by else [by]
    if not all(name is None or isinstance(name, str) for name in names):
        raise TypeError(
            "by must be the name of a covariate, or a list of names. Pass values to mc.check as "
            "by={name: values}, and then the name here."
        )
    portraits, views = result.portraits_of(var_names), []
    for name in names:
        found = [(x, curves) for x in portraits if (curves := _find(x, kind, name))]
        if not found:
            raise ValueError(_lacking(portraits[0], kind, name))
        views += [View(*pair, result, namer(labeller), kind == "worm") for pair in found]
    return views


def usual_views(result: CheckResult, variables: Sequence[str], labeller: Any = None) -> list[View]:
    """Return the usual picture of each of these variables that has one."""
    portraits = [x for x in result.portraits if x.subplots and x.variable in variables]
    return [View(x, x.curves[0], result, namer(labeller)) for x in portraits]


def _find(portrait: Portrait, kind: str, by: str | None) -> Curves | None:
    """Return the first picture that matches. The usual ones come first."""
    stored = {"worm": "qq"}.get(kind, kind)
    options = [x for x in portrait.curves if stored in ("auto", x.about.kind)]
    if by is None:
        return next(iter(options), None)
    swapped = ":".join(by.split(":")[::-1])
    exact = [x for x in options if x.about.by in (by, swapped)]
    grouped = [x for x in options if x.about.kind == "groups" and x.about.across == by]
    # A grouping's name alone asks for small multiples, if there are any.
    return next(iter([x for x in grouped if "|" in x.about.by] + exact + grouped), None)


def _lacking(portrait: Portrait, kind: str, by: str | None) -> str:
    name, kinds = portrait.variable, list(dict.fromkeys(x.kind for x in portrait.subplots))
    stored = {"worm": "qq"}.get(kind, kind)
    if not kinds:
        return f"No picture of {name!r} is valid without a covariate. Name one in by= of mc.check."
    if stored not in ("auto", *kinds):
        return (
            f"kind={kind!r} needs {KINDS[kind]}, with replicates like the data. For {name!r}, use "
            f"one of {kinds}."
        )
    known = list(
        dict.fromkeys(x.by for x in portrait.subplots if x.by and stored in ("auto", x.kind))
    )
    if not known and kind != "auto":
        return (
            f"kind={kind!r} is drawn along nothing for {name!r}. Leave by= out, or change the kind."
        )
    wanted = f"x|{by}" if kind == "groups" and not set("|:") & set(str(by)) else by
    return (
        f"The check kept no {'' if kind == 'auto' else f'{kind!r} '}picture of {name!r} by {by!r}. "
        f"Use one of {known}, or run mc.check again with by={wanted!r}."
    )
