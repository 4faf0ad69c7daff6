"""Outcomes drawn from known risks."""

import numpy as np
from scipy.special import expit


def draw(rows, seed=0, mean=-1.0):
    """Labels, their true risks, and a patient for each row."""
    generator = np.random.default_rng(seed)
    risks = expit(generator.normal(mean, 1.2, rows))
    return generator.random(rows) < risks, risks, np.arange(rows)


def width(estimate):
    return estimate.high - estimate.low
