"""How close `compare` comes to exact refits: ``python -m tests.studies.left_out``."""

import warnings

import numpy as np

import modelcheck as mc
from tests.checks import test_compare_dependent as cases

SEEDS = range(10)


def elpds(models, **options):
    runs = (mc.compare(models, **options, **cases.FAST | {"random_seed": s}) for s in SEEDS)
    tables = [result.table["elpd"] for result in runs]
    return {name: np.array([table[name] for table in tables]) for name in models}


def show(title, found, expected):
    print(f"{title}: {found.mean():.2f}, sd {found.std(ddof=1):.2f}; expected {expected:.2f}")


def main():
    warnings.simplefilter("ignore")
    orders = {str(order): cases.autoregression(order) for order in (1, 2, 4)}
    for order, found in elpds(orders).items():
        show(f"LakeHuron, pm.AR({order}), future", found, cases.exact_future(int(order)))
    models = {"AR(4)": cases.published_lake(), "level": cases.pooled_lake()}
    show("LakeHuron, as published", elpds(models, leave_out="future", order=True)["AR(4)"], -92.4)
    mixed = {"intercepts": cases.mixed(1), "slopes": cases.mixed(2)}
    for name, found in elpds({k: x[0] for k, x in mixed.items()}, leave_out="Subject").items():
        show(f"Random {name}, by subject", found, mixed[name][1])
    names = ("marginal", "centred", "not centred")
    result = mc.compare({name: cases.meta_analysis(name) for name in names}, **cases.FAST)
    print("One meta-analysis:", result.table["elpd"].round(2).to_dict())


if __name__ == "__main__":
    main()
