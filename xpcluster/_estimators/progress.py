"""The progress bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress(verbose: bool, title: str, max_iter: int, unit: float) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with the working objective after each iteration; `unit` converts it."""
    if not verbose:
        yield lambda objective: None
        return
    from tqdm import tqdm

    with tqdm(total=max_iter, desc=title) as bar:

        def report(objective: float) -> None:
            bar.set_postfix_str(f"objective={objective * unit:.8g}", refresh=False)
            bar.total = max(bar.total, bar.n + 1)
            bar.update()

        yield report
        bar.total = bar.n  # a fit that converges early is complete, not cut short
