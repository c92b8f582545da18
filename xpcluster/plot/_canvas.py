"""What the pictures share: axes and ticks."""

from typing import Any

GREY = "0.7"


def axes_or_new(ax: Any, height: float = 4.2, width: float = 6.4) -> Any:
    """`ax`, or the axes of a new figure."""
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("Pictures need matplotlib. Run `pip install matplotlib`.") from error
    ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def fitted_attribute(model: Any, attribute: str, wanted: str) -> Any:
    if not hasattr(model, attribute):
        raise ValueError(f"model must be {wanted} that has been fitted; got {model!r}.")
    return getattr(model, attribute)


def whole_ticks(*axes: Any) -> None:
    from matplotlib.ticker import MaxNLocator

    for axis in axes:
        axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))
