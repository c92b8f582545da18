"""The colours of a class map."""

import colorsys


def palette(count: int) -> list[tuple[int, ...]]:
    """Opaque colours whose hues step by the golden ratio, so that close numbers look far apart."""
    colors = (
        colorsys.hsv_to_rgb((0.58 + 0.618034 * j) % 1, (0.75, 0.5)[j % 2], (0.65, 0.95, 0.8)[j % 3])
        for j in range(count)
    )
    return [(*(round(255 * channel) for channel in color), 255) for color in colors]
