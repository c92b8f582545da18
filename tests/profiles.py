"""Time series in groups, as in a gene expression study."""

import numpy as np


def profiles():
    """Six shapes over twelve times, 200 rows of each at any level and size, and then 600 flat rows."""
    rng, t = np.random.default_rng(0), np.linspace(0, 1, 12)
    shapes = np.array([t, -t, np.sin(np.pi * t), -np.sin(np.pi * t), np.sin(2 * np.pi * t), np.exp(-8 * t)])
    shapes = np.repeat(shapes / shapes.std(axis=1, keepdims=True), 200, axis=0)
    signal = np.r_[shapes * rng.uniform(1, 2, (1200, 1)), np.zeros((600, 12))]
    return signal + rng.normal(0, 0.4, signal.shape) + rng.normal(8, 2, (1800, 1))
