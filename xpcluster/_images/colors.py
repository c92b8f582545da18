"""A picture of a scene, and colours for its classes that are taken from that picture."""

import numpy as np

_MOST_DISTINCT = 256  # no eye tells more colours apart


def stretched(bands: np.ndarray, is_photograph: bool) -> np.ndarray:
    """Red, green and blue from 0 to 1, with NaN kept. One stretch serves all three, which keeps the hues."""
    values = bands[np.isfinite(bands)]
    if is_photograph or not len(values):
        return bands / 255
    low, middle, high = np.quantile(values[:: 1 + 3 * (len(values) // 300_000)], [0.001, 0.5, 0.999])
    low = max(low - (high - low) / 20, min(low, 0))  # so that the darkest class keeps a hue
    width = (high - low) or 1.0
    # Clouds and snow would leave the land nearly black.
    gamma = np.log(0.35) / np.log(np.clip((middle - low) / width, 0.1, 0.35))
    return np.clip((bands - low) / width, 0, 1) ** gamma


def class_colors(picture: np.ndarray, labels: np.ndarray, k: int) -> np.ndarray:
    """Each class's median colour, changed where it would be mistaken for that of a larger class."""
    colors, labels = picture[labels >= 0], labels[labels >= 0]
    sizes = np.bincount(labels, minlength=k)
    groups = np.split(colors[np.argsort(labels, kind="stable")], np.cumsum(sizes)[:-1])
    palette = np.array([np.median(each, axis=0) if len(each) else [0.5] * 3 for each in groups])
    if k > _MOST_DISTINCT:
        return palette
    changes, least = _changes(), min(0.16, 0.5 / k ** (1 / 2))
    order = np.argsort(-sizes, kind="stable")
    for count, j in enumerate(order[1:], 1):
        candidates = np.clip(palette[j] + changes, 0, 1)
        distances = np.linalg.norm(candidates[:, None] - palette[order[:count]], axis=2).min(axis=1)
        palette[j] = candidates[np.minimum(distances, least).argmax()]
    return palette


def _changes() -> np.ndarray:
    """Changes of a colour, the least noticeable first: lighter or darker before another hue."""
    light, red, blue = np.mgrid[-0.3:0.3:21j, -0.15:0.15:7j, -0.15:0.15:7j].reshape(3, -1)
    changes = np.stack([light + red, light - (red + blue) / 2, light + blue], axis=1)
    return changes[np.argsort(light**2 + 5 * (red**2 + blue**2), kind="stable")]
