"""What a command found, as plain data. `--json` prints it, and the terminal and the report lay it out."""

from typing import Any

import numpy as np

import xpcluster as xc

from .._scores.members import cross_table
from .._scores.profiles import Profile
from .methods import ESTIMATORS
from .sources import Clustering, Source
from .wording import listing

Summary = dict[str, Any]

_MOST_CELLS = 10**6  # of a table of clusters by classes


def objective(model: Any) -> float:
    return float(getattr(model, model._objective_name))


def of_source(source: Source, used: int, omitted: int, notes: list[str]) -> Summary:
    return {
        "input": listing(list(map(str, source.paths)), 3),
        "unit": source.unit,
        "used": used,
        "omitted": omitted,
        "features": source.names,
        "left_out": source.left_out,
        "notes": list(dict.fromkeys(source.notes + notes))[:20],
        "about": source.about,
        **source.facts,
    }


def describe(source: Source, clustering: Clustering, profile: Profile, notes: list[str]) -> Summary:
    model, labels, outliers = clustering.model, clustering.labels, clustering.outliers
    summary = of_source(source, int(profile.sizes.sum()), profile.omitted, notes)
    if labels is not None and source.unit == "row":
        absent = labels < 0
        for name, rows in (("outliers", outliers), ("noise", clustering.noise)):
            if rows is not None:
                summary[name] = int(np.count_nonzero(rows & absent))
                absent &= ~rows
        summary["omitted"] = int(absent.sum())
        summary["first_omitted"] = source.row_numbers()[absent][:10].tolist()
    elif outliers is not None:  # of a scene's sample
        summary["outliers"] = int(outliers.sum())
    if model is not None:
        method = next(name for name, estimator in ESTIMATORS.items() if estimator == type(model).__name__)
        summary |= {"method": method, "metric": model.metric, "scale": model.scale}
        for name in ("m_", "covariance_type"):
            summary |= {name.rstrip("_"): getattr(model, name)} if hasattr(model, name) else {}
    summary |= {
        "n_clusters": clustering.k,
        "clusters": list(range(source.first, source.first + clustering.k)),
        "sizes": profile.sizes.tolist(),
        "centers": profile.moments()[0] if model is None else model.cluster_centers_,
    }
    if source.classes is not None and labels is not None:
        summary |= agreement(source, labels)
        if clustering.k * len(source.class_names) <= _MOST_CELLS:
            counts = cross_table(labels, source.classes, (clustering.k, len(source.class_names)))
            summary |= {"classes": list(source.class_names), "class_counts": counts}
    return summary


def agreement(source: Source, labels: np.ndarray) -> dict[str, float]:
    """How well the clusters match the known classes, over the rows that have both."""
    if source.classes is None or not (known := (labels >= 0) & (source.classes >= 0)).any():
        return {}
    pair = source.classes[known], labels[known]
    return {"accuracy": xc.metrics.matched_accuracy(*pair), "purity": xc.metrics.purity(*pair)}


def of_fit(model: Any, source: Source, selection: Any) -> Summary:
    summary = {
        "objective": objective(model),
        "iterations": model.n_iter_,
        "converged": bool(model.converged_),
        "engine": model.engine_,
    }
    if source.sampled:
        summary["sample"] = len(source.X)
    if selection is not None:
        summary["selection"] = {
            "criterion": selection.criterion,
            "k_values": list(selection.k_values),
            "scores": {name: list(values) for name, values in selection.scores.items()},
            "at_edge": bool(selection.at_edge),
        }
    return summary
