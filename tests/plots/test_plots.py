import json
from dataclasses import replace
from functools import cache
from itertools import combinations

import arviz_plots as azp
import matplotlib
import numpy as np
import pytest
import xarray as xr
from arviz_base.labels import MapLabeller
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot

import modelcheck as mc
from modelcheck.plots.text import shortened, width, wrapped
from tests import examples as ex
from tests.examples import COVARIATE, FAST

matplotlib.use("agg")
pytestmark = pytest.mark.filterwarnings("ignore:The LOO estimate")
RESAMPLING = {"n_resamples": 199, "random_seed": 0}


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape)


def of(function, fitted, *arguments, **options):
    return function(fitted[0], *arguments, model=fitted[1], **FAST, **options)


def images(shape):
    data = normal(0, 60, *shape)
    data[:30, :2] += 3
    return mc.mmd_test(data, normal(1, 60, *shape), **RESAMPLING)


def realised(y, params):
    return np.abs(y - params["slopes"][0]).max()


def sites():
    return {"site a/b": ex.curved_data()[1]}


BUILDERS = {
    "check hostile": ex.hostile_check,
    "check counts": lambda: of(mc.check, ex.count_fit()),
    "check binary": lambda: of(mc.check, ex.binary_fit(), by={"dose": ex.binary_fit()[2]}),
    "fit hostile": ex.hostile_check,
    "compare hostile": ex.hostile_comparison,
    "witness continuous": lambda: of(mc.mmd_check, ex.hostile_fit()),
    "witness covariate": lambda: of(mc.mmd_check, ex.hostile_fit(), by=COVARIATE),
    "witness groups": lambda: of(mc.mmd_check, ex.hostile_fit(), by=sites()),
    "witness counts": lambda: of(mc.mmd_check, ex.count_fit()),
    "witness binary": lambda: of(mc.mmd_check, ex.binary_fit(), by={"dose": ex.binary_fit()[2]}),
    "witness stein": lambda: mc.ksd_test(1 + normal(0, 200), lambda x: -x, **RESAMPLING),
    "witness images": lambda: images((6, 6)),
    "pvalue mixed": lambda: {
        "$x_{$ <script>": of(mc.pvalue, ex.hostile_fit(), "max"),
        "paired": of(mc.pvalue, ex.hostile_fit(), realised, kind="posterior"),
        "counts": of(mc.pvalue, ex.count_fit(), "max", kind="posterior"),
        "permuted": mc.permutation_test((normal(0, 9), normal(1, 9)), np.dot, **RESAMPLING),
        "bootstrap": mc.bootstrap((1e4 + normal(0, 50),), np.mean, **RESAMPLING),
    },
}


@cache
def example(name):
    return BUILDERS[name]()


def plot(name, **options):
    return getattr(mc, f"plot_{name.split()[0]}")(example(name), **options)


def recorded(collection, visual, panel=0):
    return collection.get_viz(visual, panel=panel)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def visible_texts(figure):
    texts = [*figure.texts, *(text for legend in figure.legends for text in legend.get_texts())]
    for axes in figure.axes:
        texts.append(axes.title)
        for axis in (axes.xaxis, axes.yaxis) if axes.axison else ():
            low, high = sorted(axis.get_view_interval())
            ticks = [tick for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high]
            texts += [axis.label, *(x for tick in ticks for x in (tick.label1, tick.label2))]
    return [text for text in texts if text.get_text() and text.get_visible()]


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize(
    ("name", "style"),
    [*((name, "default") for name in BUILDERS), ("check hostile", "arviz-variat")],
)
def test_nothing_overlaps_or_is_clipped_or_unlabelled(name, style):
    with pyplot.style.context(style):
        collection = plot(name, backend="matplotlib")
        figure = collection.get_viz("figure")
        figure.draw_without_rendering()
    boxes = [(text.get_text(), text.get_window_extent()) for text in visible_texts(figure)]
    for text, box in boxes:
        assert all(figure.bbox.padded(1).contains(*corner) for corner in box.corners()), text
    for (first, a), (second, b) in combinations(boxes, 2):
        assert not a.padded(-1).overlaps(b.padded(-1)), (first, second)
    for axes in collection.viz["plot"].values:
        assert axes.get_title()
        assert axes.get_xlabel() or axes.images


@pytest.mark.parametrize("backend", ["plotly", "bokeh"])
@pytest.mark.parametrize("name", ["compare hostile", "witness images", "witness groups"])
def test_other_backends_hold_names_as_text(name, backend):
    collection = plot(name, backend=backend)
    assert isinstance(collection, azp.PlotCollection)
    figure = collection.get_viz("figure")
    if backend == "plotly":
        markup = json.dumps(json.loads(figure.to_json())["layout"])
        assert "$" not in markup
    else:
        from bokeh.embed import json_item
        from bokeh.models import Div

        assert "$$" not in json.dumps(json_item(figure))
        markup = " ".join(div.text for div in figure.select({"type": Div}))
    assert "<script" not in markup
    assert name == "witness images" or "&lt;" in markup


def test_check_panels_are_the_findings_worst_first():
    result, collection = ex.hostile_check(), plot("check hostile", backend="none")
    worst = result.findings[0]
    assert recorded(collection, "title")["string"].replace("\n", " ").startswith(worst.headline)
    titles = [title["string"] for title in collection.viz["title"]["result"].values]
    first, i = [
        i
        for i, title in enumerate(titles)
        if title.startswith(("The mean is", "The mean of")) and COVARIATE in title
    ]
    [cause] = [f for f in result.flagged if (f.diagnosis, f.by) == ("mean", COVARIATE)]
    np.testing.assert_array_equal(recorded(collection, "curve", first)["y"], cause.profile.values)
    [curves] = [x for x in result.portraits[0].curves if x.about[:2] == ("mean", COVARIATE)]
    np.testing.assert_array_equal(recorded(collection, "curve", i)["y"], curves.data)
    np.testing.assert_array_equal(recorded(collection, "band", i)["y_top"], curves.upper)


def test_shading_is_where_the_witness_leaves_its_band():
    grid = example("witness stein").witness.grid
    marks = recorded(plot("witness stein", backend="none"), "plot", 1)
    shaded = np.zeros(grid.sizes["axis_0"], bool)
    for left, right, *_ in (mark["arguments"] for mark in marks if mark["function"] == "boxes"):
        x = grid["axis_0"].values[:, None]
        shaded |= ((x > left) & (x < right)).any(axis=1)
    assert shaded.any()
    np.testing.assert_array_equal(shaded, np.abs(grid["witness"]) > grid["upper"])


def test_counts_are_bars_of_their_true_shares():
    result = mc.mmd_test([0] * 30 + [1] * 10, [0] * 10 + [1] * 20 + [3] * 10, **RESAMPLING)
    collection = mc.plot_witness(result, backend="none")
    np.testing.assert_allclose(recorded(collection, "data")["arguments"][3], [0.75, 0.25, 0, 0])
    np.testing.assert_allclose(recorded(collection, "model")["arguments"][3], [0.25, 0.5, 0, 0.25])


@pytest.mark.parametrize(
    ("shape", "given"), [((5, 4, 3), None), ((3, 5, 5), None), ((20,), (4, 5))]
)
def test_galleries_take_colour_and_flat_images(shape, given):
    collection = mc.plot_witness(images(shape), image_shape=given, backend="none")
    [pixels] = recorded(collection, "image")["arguments"]
    assert pixels.shape[2] == 4
    assert (pixels[..., 0] != pixels[..., 1]).any() == (given is None)


def test_pvalue_pictures_hold_the_result():
    collection, results = plot("pvalue mixed", backend="none"), example("pvalue mixed")
    dots, paired = recorded(collection, "points", 1), results["paired"]
    np.testing.assert_array_equal(dots["x"], paired.statistic)
    np.testing.assert_array_equal(dots["y"], paired.null_distribution)
    assert recorded(collection, "observed", 2)["x"][0] == results["counts"].statistic
    assert recorded(collection, "distribution", 2)["arguments"][3].sum() == pytest.approx(1)
    ends = recorded(collection, "interval", 4)["arguments"][:2]
    np.testing.assert_allclose(np.ravel(ends), results["bootstrap"].confidence_interval)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_degenerate_and_vector_bootstraps():
    constant = mc.bootstrap((np.ones(20),), np.mean, **RESAMPLING)
    vector = mc.bootstrap((normal(0, 40),), lambda x: np.quantile(x, [0.3, 0.7]), **RESAMPLING)
    collection = mc.plot_pvalue([constant, vector], backend="none")
    assert collection.viz["plot"].sizes["panel"] == 3
    assert recorded(collection, "distribution")["arguments"][3].tolist() == [1]
    coords = {vector.estimate.dims[0]: 1}
    one = mc.plot_pvalue(vector, coords=coords, backend="none")
    assert recorded(one, "observed")["x"][0] == vector.estimate[1]


def test_arviz_arguments():
    collection = plot(
        "check binary",
        backend="none",
        labeller=MapLabeller({"dose": "Dose in mg"}),
        visuals={"band": False, "curve": {"width": 7}},
        col_wrap=1,
        aes={"color": ["panel"]},
        color=["teal", "pink"],
        figure_kwargs={"figsize": (9, 9)},
    )
    assert "band" not in collection.viz
    assert recorded(collection, "curve")["width"] == 7
    assert recorded(collection, "curve")["color"] == "teal"
    assert recorded(collection, "xlabel")["string"] == "Dose in mg"
    assert "along Dose in mg" in recorded(collection, "title")["string"]
    assert collection.viz["col_index"].max() == 0


def test_drawing_on_a_given_collection():
    data = xr.Dataset({"result": ("panel", np.arange(3))}, {"panel": range(3)})
    given = azp.PlotCollection.wrap(data, cols=["panel"], backend="none")
    assert plot("witness stein", plot_collection=given) is given
    assert [bool(len(marks)) for marks in given.viz["plot"].values] == [True, True, False]
    with pytest.raises(ValueError, match="5 facet"):
        plot("pvalue mixed", plot_collection=given)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("check hostile", {"backend": "svg"}, "backend='svg'"),
        ("check hostile", {"visuals": {"bnad": False}}, "visuals='bnad'"),
        ("check hostile", {"var_names": "z"}, "var_names"),
        ("witness images", {"image_shape": (5, 5)}, "image_shape"),
    ],
)
def test_bad_options(name, options, message):
    with pytest.raises(ValueError, match=message):
        plot(name, **options)


@pytest.mark.parametrize("name", ["check", "fit", "witness", "pvalue", "compare"])
def test_the_wrong_result_is_refused(name):
    with pytest.raises(TypeError, match="DataTree"):
        getattr(mc, f"plot_{name}")(ex.count_fit()[0])


@given(st.text(max_size=200), st.integers(16, 60))
def test_any_text_fits_its_room(text, room):
    assert all(width(line) <= 1.8 * room for line in wrapped(text, room).split("\n"))
    assert width(shortened(text, room)) <= room
    shortened(text, room).encode()


def test_tiny_discrepancies_get_few_tick_labels():
    result = ex.hostile_comparison()
    tiny = result.table.assign(ksd=np.linspace(1e-4, 8e-4, len(result.table)), ksd_se=2.3e-4)
    collection = mc.plot_compare(replace(result, table=tiny), backend="matplotlib")
    assert 2 <= len(collection.viz["plot"].values[-1].get_xticks()) <= 5


@pytest.mark.parametrize("function", [mc.mmd_check, mc.ksd_check])
def test_two_coordinates_give_a_map_of_the_patch(function):
    u, v = np.random.default_rng(0).random((2, 300))
    fit, model = ex.regression(normal(1, 300) + 2 * ((u > 0.7) & (v < 0.3)))
    result = function(fit, model=model, by={"u": u, "v": v}, **FAST)
    region = result.map_witness.regions.iloc[0]
    assert (region["sign"], region["significant"]) == ("over", True)
    assert region["at_0"] > 0.7 > 0.3 > region["at_1"]
    collection = mc.plot_witness(result, backend="none")
    assert [recorded(collection, x)["string"] for x in ("xlabel", "ylabel")] == ["u", "v"]
    assert mc.from_datatree(result.to_datatree()) == result
