"""Restricted Boltzmann machines and deep belief networks of labelled images, in NumPy.

Pixels lie between 0 and 1. Labels are one-hot rows, which join the visible layer as one softmax.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

BATCH = 40
WEIGHT_DECAY = 2e-4
# Beside hundreds of features, a label of height one is learnt too slowly, and chains ignore it.
LABEL_HEIGHT = 10
# The top layer is wide, so each step of learning moves its chains further.
TOP_RATE = 0.02
# The lower layers get this many times the epochs, since every sample passes down through them.
LOWER_PASSES = 6


def logistic(x: np.ndarray) -> np.ndarray:
    """Return 1 / (1 + exp(-x)), in a form that cannot overflow."""
    return 0.5 + 0.5 * np.tanh(0.5 * x)


def bernoulli(probs: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Switch each unit on with its probability."""
    return (rng.random(probs.shape, dtype=np.float32) < probs).astype(np.float32)


@dataclass
class RBM:
    """p(v, h) ∝ exp(v·a + h·b + v W h), where the last ``n_labels`` visible units are one-hot."""

    weights: np.ndarray
    visible_bias: np.ndarray
    hidden_bias: np.ndarray
    n_labels: int = 0

    def up(self, visible: np.ndarray) -> np.ndarray:
        """Return the hidden units' probabilities."""
        return logistic(visible @ self.weights + self.hidden_bias)

    def down(self, hidden: np.ndarray) -> np.ndarray:
        """Return the probabilities of the visible units other than the labels."""
        n = len(self.weights) - self.n_labels
        return logistic(hidden @ self.weights[:n].T + self.visible_bias[:n])

    def gibbs(self, visible: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Take one step up and down, with the labels clamped."""
        units = bernoulli(self.down(bernoulli(self.up(visible), rng)), rng)
        return np.hstack([units, visible[:, units.shape[1] :]])

    def sample(self, labels: np.ndarray, steps: int, rng: np.random.Generator) -> np.ndarray:
        """Run a chain from noise for each row of labels; return its last visible probabilities."""
        noise = self.down(np.zeros((len(labels), len(self.hidden_bias)), np.float32))
        visible = np.hstack([bernoulli(noise, rng), labels])
        for _ in range(steps):
            visible = self.gibbs(visible, rng)
        return self.down(bernoulli(self.up(visible), rng))


def train_rbm(
    units: np.ndarray,
    labels: np.ndarray,
    n_hidden: int,
    *,
    epochs: int,
    steps: int,
    rng: np.random.Generator,
    persistent: bool = True,
    rate: float = 0.1,
) -> RBM:
    """Maximise the likelihood of the units given the labels, which may have no columns.

    The model's side of the gradient comes from ``steps`` Gibbs steps: on chains that persist
    between updates (PCD), or that start at the data (CD). The rate falls linearly to zero, so
    that the last few batches do not decide what the model draws.
    """
    data = np.hstack([units, labels]).astype(np.float32)
    means = data.mean(axis=0).clip(0.01, 0.99)
    rbm = RBM(
        0.01 * rng.standard_normal((data.shape[1], n_hidden), dtype=np.float32),
        np.log(means / (1 - means)),
        np.zeros(n_hidden, np.float32),
        labels.shape[1],
    )
    # Chains keep their labels, so they are spread evenly over the classes.
    by_class = np.argsort(labels @ np.arange(labels.shape[1]))
    chains = data[by_class[(2 * np.arange(BATCH) + 1) * len(data) // (2 * BATCH)]]
    for batch, remaining in _batches(data, epochs, rng):
        chains = chains if persistent else batch
        for _ in range(steps):
            chains = rbm.gibbs(chains, rng)
        step = rate * remaining / BATCH
        visible = np.vstack([batch, -chains])
        hidden = step * rbm.up(np.vstack([batch, chains]))
        rbm.weights *= 1 - rate * remaining * WEIGHT_DECAY
        rbm.weights += visible.T @ hidden
        rbm.visible_bias += step * visible.sum(axis=0)
        rbm.hidden_bias += hidden[:BATCH].sum(axis=0) - hidden[BATCH:].sum(axis=0)
    return rbm


@dataclass
class DBN:
    """An RBM of labels and features, with directed layers from those features down to pixels."""

    layers: Sequence[RBM]
    top: RBM

    def sample(self, labels: np.ndarray, steps: int, rng: np.random.Generator) -> np.ndarray:
        """Sample the top RBM with the labels clamped, then pass down to pixel probabilities."""
        probs = self.top.sample(LABEL_HEIGHT * labels, steps, rng)
        for layer in reversed(self.layers):
            probs = layer.down(bernoulli(probs, rng))
        return probs


def train_dbn(
    images: np.ndarray,
    labels: np.ndarray,
    sizes: Sequence[int],
    *,
    epochs: int,
    steps: int,
    rng: np.random.Generator,
) -> DBN:
    """Train greedily, each layer on the one below: by CD-1, and the top one by PCD."""
    layers, units = [], images
    for size in sizes[:-1]:
        layers.append(
            train_rbm(
                units,
                labels[:, :0],
                size,
                epochs=LOWER_PASSES * epochs,
                steps=1,
                rng=rng,
                persistent=False,
            )
        )
        units = layers[-1].up(units)
    schedule = {"epochs": epochs, "steps": steps, "rng": rng, "rate": TOP_RATE}
    return DBN(layers, train_rbm(units, LABEL_HEIGHT * labels, sizes[-1], **schedule))


def _batches(
    data: np.ndarray, epochs: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, float]]:
    """Yield shuffled batches, each with the share of the training that is still to come."""
    count = len(data) // BATCH
    order = np.concatenate([rng.permutation(len(data))[: count * BATCH] for _ in range(epochs)])
    for i, rows in enumerate(order.reshape(-1, BATCH)):
        yield data[rows], 1 - i / (count * epochs)
