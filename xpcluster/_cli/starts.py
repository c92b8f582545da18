"""Starting centres from the file that --init names."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from .formats import source_type
from .methods import load_model
from .sources import Reading, Source
from .wording import counted


def init_file(init: str | None) -> Path | None:
    """The file, if it is one. The name of a start has no ending."""
    return Path(init) if init and Path(init).suffix else None


def read_centers(path: Path, source: Source, k: int | range | None) -> np.ndarray:
    """The centres of a saved model, or the rows of an array or table, with the source's features."""
    centers = _read(path, source)
    if centers.shape[1] != len(source.names) or k not in (None, len(centers)):
        held = f"{counted(len(centers), 'centre')} of {counted(centers.shape[1], 'value')}"
        features = counted(len(source.names), source.feature)
        raise ValueError(f"{path} holds {held}. It needs one for each cluster of -k, of {features}.")
    return centers


def _read(path: Path, source: Source) -> np.ndarray:
    if path.suffix.lower() == ".npz":
        with suppress(ValueError):  # then it is an array
            model = load_model(path)
            names = list(getattr(model, "feature_names_in_", ()))
            if set(names) != set(source.names):
                return model.cluster_centers_
            return model.cluster_centers_[:, [names.index(name) for name in source.names]]
    reading = Reading(features=source.names if source.named else ())
    kind = source_type([path], reading)
    if kind.unit != "row":
        raise ValueError(f"--init takes a table, an array or a saved model; got {path}.")
    return np.asarray(kind([path], reading).X)
