"""Accuracy of estimated class priors beside QuaPy, coverage, and the test of a shift.

Run ``python -m tests.studies.label_shift [digits] [coverage]``. ``digits`` needs QuaPy.
"""

import sys
import warnings
from collections import defaultdict

import numpy as np
from scipy.special import softmax

import modelcheck as mc

CENTRES = np.array([0.0, 1.5, 3.0])
EVEN, SHIFTED = np.full(3, 1 / 3), np.array([0.6, 0.3, 0.1])


def gaussian_classes(rng, n, priors, centres=CENTRES):
    """Draw labels, and probabilities that are exactly right under equal priors."""
    labels = rng.choice(len(priors), n, p=priors)
    x = centres[labels] + rng.normal(size=n)
    return softmax(-((x[:, None] - centres) ** 2) / 2, axis=1), labels


def digit_splits(seed):
    """Split the digits into 600 rows to train on, 500 to validate, and a pool of 697."""
    from sklearn.datasets import load_digits
    from sklearn.model_selection import train_test_split

    x, y = load_digits(return_X_y=True)
    a, rest, ya, y = train_test_split(x / 16, y, train_size=600, stratify=y, random_state=seed)
    b, c, yb, yc = train_test_split(rest, y, train_size=500, stratify=y, random_state=seed)
    return (a, ya), (b, yb), (c, yc)


def shifted_rows(rng, labels, priors, n):
    return rng.choice(len(labels), n, p=(priors / np.bincount(labels))[labels])


def log_loss(probs, labels):
    return -np.log(np.maximum(np.asarray(probs)[np.arange(len(labels)), labels], 1e-15)).mean()


def digits(splits=10, shifts=10):
    from quapy.method.aggregative import ACC, EMQ
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.linear_model import LogisticRegression
    from sklearn.naive_bayes import GaussianNB

    warnings.simplefilter("ignore")
    for model in (
        LogisticRegression(max_iter=500),
        RandomForestClassifier(random_state=0),
        GaussianNB(),
    ):
        rng, errors, losses = np.random.default_rng(1), defaultdict(list), []
        for seed in range(splits):
            train, validation, (x, y) = digit_splits(seed)
            model.fit(*train)
            peers = {
                "ACC": ACC(model, fit_classifier=False, val_split=validation),
                "EMQ": EMQ(model, fit_classifier=False),
                "EMQ-BCTS": EMQ(
                    model,
                    fit_classifier=False,
                    val_split=validation,
                    calib="bcts",
                    exact_train_prev=False,
                    on_calib_error="backup",
                ),
            }
            for peer in peers.values():
                peer.fit(*validation)
            held_out, pool = model.predict_proba(validation[0]), model.predict_proba(x)
            for _ in range(shifts):
                priors = rng.dirichlet(np.ones(10))
                rows = shifted_rows(rng, y, priors, 500)
                found = {name: peer.predict(x[rows]) for name, peer in peers.items()}
                for method in ("confusion", "em"):
                    result = mc.estimate_class_priors(
                        pool[rows],
                        validation_probs=held_out,
                        validation_labels=validation[1],
                        method=method,
                        n_resamples=2,
                        random_seed=rng,
                    )
                    found[method] = result.priors.values
                for name, estimate in found.items():
                    errors[name].append(np.abs(estimate - priors).mean())
                trained = np.bincount(train[1]) / len(train[1])
                adjusted = mc.adjust_class_probabilities(pool[rows], trained, result.priors)
                losses.append(
                    [log_loss(p, y[rows]) for p in (pool[rows], adjusted, result.probabilities)]
                )
        print(f"\n{type(model).__name__}: mean absolute error; excess over em ± its standard error")
        for name, values in errors.items():
            excess = (np.array(values) - errors["em"]).reshape(splits, shifts).mean(axis=1)
            error = excess.std(ddof=1) / splits**0.5
            print(f"  {name:10}{np.mean(values):.5f}  {excess.mean():+.5f} ± {error:.5f}")
        print("  log loss: raw, adjusted, recalibrated and adjusted", np.mean(losses, 0).round(3))


def coverage(trials=1000):
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(2)

    def run(priors, n, m, distort=np.asarray, validation_priors=EVEN, centres=CENTRES, **options):
        probs, labels = gaussian_classes(rng, m, validation_priors, centres)
        return mc.estimate_class_priors(
            distort(gaussian_classes(rng, n, priors, centres)[0]),
            validation_probs=distort(probs),
            validation_labels=labels,
            n_resamples=399,
            ci_prob=0.95,
            random_seed=rng,
            **options,
        )

    cases = {
        "em, 500 rows, 300 to validate": (500, 300, {}),
        "confusion, the same": (500, 300, {"method": "confusion"}),
        "em, 0/1 output": (500, 300, {"distort": lambda p: np.eye(3)[p.argmax(axis=1)]}),
        "em, 2000 rows, 90 to validate": (2000, 90, {}),
    }
    for name, (n, m, options) in cases.items():
        results = [run(SHIFTED, n, m, **options) for _ in range(trials // 2)]
        hit = [(r.ci_low.values <= SHIFTED) & (r.ci_high.values >= SHIFTED) for r in results]
        error = np.mean([np.abs(r.priors.values - SHIFTED) for r in results])
        print(f"{name:32} coverage {np.mean(hit):.3f}, error {error:.4f}", flush=True)
    hit = []
    for _ in range(trials // 4):
        priors = rng.dirichlet(np.ones(10))
        r = run(priors, 500, 500, validation_priors=np.full(10, 0.1), centres=4.0 * np.arange(10))
        hit.append((r.ci_low.values <= priors) & (priors <= r.ci_high.values))
    print(f"{'em, ten classes, 96% accurate':32} coverage {np.mean(hit):.3f}")
    tests = {
        "no shift": (EVEN, {}),
        "no shift from train_priors": (SHIFTED, {"train_priors": SHIFTED}),
        "shift to (.45, .3, .25)": (np.array([0.45, 0.3, 0.25]), {}),
    }
    for name, (priors, options) in tests.items():
        share = np.mean([run(priors, 500, 300, **options).pvalue <= 0.05 for _ in range(trials)])
        print(f"{name:32} p <= 0.05 in {share:.3f}", flush=True)


if __name__ == "__main__":
    parts = {"digits": digits, "coverage": coverage}
    for part in sys.argv[1:] or parts:
        parts[part]()
