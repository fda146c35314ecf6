import numpy as np
from scipy.special import expit

from autoctr.comparison.differences import PairedLogits
from tests.metrics.rows import rows_of


def pair_of(new, other, labels, weights=None, groups=None):
    return PairedLogits(new, other, rows_of(labels, weights, groups), np.arange(len(labels)))


def true_logits(count, seed=0):
    """Simulated logits, labels that follow them, and noise to spoil them with."""
    random = np.random.default_rng(seed)
    logits = random.normal(-2, size=count)
    return logits, random.random(count) < expit(logits), random.normal(size=count)
