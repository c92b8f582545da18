"""Writes the frozen models of the current format version. It refuses to replace any."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import xpcluster as xc
from xpcluster._estimators.saving import VERSION

NAMES = ["length", "Größe", "重量"]


def examples():
    """Fitted models that between them use every entry of the format, and new rows for them."""
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(96, 3)) + 7 * np.eye(3)[np.arange(96) % 3]) * [1, 10, 0.1] + [0, 500, 0]
    X, new = X[:90], X[90:]
    models = {
        "kmeans": (xc.KMeans(3, scale="standard"), pd.DataFrame(X, columns=NAMES)),
        "kmeans-cityblock": (xc.KMeans(3, metric="cityblock", init=X[:3]), X),
        "kmeans-correlation": (xc.KMeans(3, metric="correlation", scale="minmax"), X.astype("float32")),
        "kmeans-log": (xc.KMeans(3, scale="log"), X),
        "fcm-rows": (xc.FuzzyCMeans(3, scale="rows"), X - [0, 500, 0]),
        "fcm": (xc.FuzzyCMeans(3, m=1.7, scale="whiten"), X),
        "isodata": (xc.ISODATA(5, max_std=np.inf, min_distance=2.0, scale="standard"), X),
        "fuzzy-isodata": (xc.FuzzyISODATA(2, metric="cosine", scale="standard"), X),
        "gmm": (xc.GaussianMixture(3, scale="standard", means_init=X[:3]), X),
        "gmm-diag": (xc.GaussianMixture(3, covariance_type="diag"), X),
        "gath-geva": (xc.GathGeva(3, scale="standard"), X),
        "fcm-noise": (xc.FuzzyCMeans(3, noise="auto", scale="standard"), X),
        "balanced": (xc.BalancedKMeans(3, max_size=31, scale="standard"), X),
        "gk": (xc.GustafsonKessel(3, scale="standard"), X),
    }
    fitted = {name: model.set_params(random_state=0).fit(rows) for name, (model, rows) in models.items()}
    fitted["kmeans"]._metadata = {"ranges": np.array([X.min(axis=0), X.max(axis=0)])}
    return fitted, new


def state(model):
    """The parameters and the public attributes, in JSON's types."""
    public = {name: value for name, value in vars(model).items() if not name.startswith("_")}
    return json.loads(json.dumps(public, default=lambda value: value.tolist()))


def answers(model, rows):
    rows = pd.DataFrame(rows, columns=NAMES) if hasattr(model, "feature_names_in_") else np.array(rows)
    methods = [name for name in ("predict", "transform", "predict_proba", "score") if hasattr(model, name)]
    return {name: np.asarray(getattr(model, name)(rows)).tolist() for name in methods}


if __name__ == "__main__":
    folder = Path(__file__).with_name(f"v{VERSION}")
    folder.mkdir()
    models, new = examples()
    lines = []
    for name, model in models.items():
        xc.save(model, folder / f"{name}.npz")
        record = {"estimator": type(model).__name__, "state": state(model), "rows": new.tolist()}
        lines.append(f"{json.dumps(name)}: {json.dumps(record | {'answers': answers(model, new)})}")
    (folder / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
