"""A fitted model from centres that were made elsewhere."""

import math
from typing import Any, Self

import numpy as np

from .._validation import validate
from .._validation.features import feature_names
from .._validation.inputs import read_centers, read_table
from .._validation.metrics import canonical_name
from .._xp import like, on_device_of, to_host
from .base import CenterEstimator


class GivenCenters(CenterEstimator):
    """An estimator whose model is its centres, and numbers that its parameters can give."""

    @classmethod
    def from_centers(cls, centers: Any, **params: Any) -> Self:
        """A model that predicts with these centres at once, in their order. It has no `labels_`.

        Parameters
        ----------
        centers : array or data frame of shape (n_clusters, n_features)
            They are copied, and under ``cosine`` and ``correlation`` made unit vectors. They are also the
            model's `init`, so `fit` goes on from them; `partial_fit` counts each as one row.
        **params
            Other parameters of the estimator. `m` and `noise` cannot be ``"auto"``, and no `scale` can be
            used that is learnt from rows.
        """
        table = read_table(centers)
        k, d = table.values.shape
        given = read_centers(table.values, (k, d), "centers")
        model = cls(**{"n_clusters": k} | params)
        model._check_parameters()
        if model.n_clusters != k or "init" in params:
            raise ValueError(f"The {k} centres settle n_clusters and init, so leave those out.")
        if model.scale not in (None, "rows"):
            raise ValueError(
                f"scale={model.scale!r} is learnt from rows. Scale the centres and the rows yourself."
            )
        fitted: dict[str, Any] = {}
        for name in cls._fitted:
            if isinstance(value := getattr(model, name.strip("_")), str):
                raise ValueError(f"{name.strip('_')}='auto' is learnt from rows. Give from_centers a number.")
            fitted[name] = math.inf if value is None else float(value)

        rows = model._open(table, None, k, passes=0)
        with on_device_of(rows.home):
            rows = validate.choose_precision(*validate.check_finite(rows, "raise", None))
            rows = rows.but(space=validate.fit_space(rows, model.scale, canonical_name(model.metric)))
            working = rows.transform_centers(given)
            if (
                rows.space.spherical
                and not (lengths := to_host(rows.xp.max(rows.xp.abs(working), axis=1))).all()
            ):
                raise ValueError(
                    f"Centre {np.argmin(lengths)} has no direction, so no {model.metric} distance."
                )
            reported = like(model._report(rows, working, rows.natural_dtype)[0], table.home)
        if (names := feature_names(centers)) is not None:
            fitted["feature_names_in_"] = names
        model.__dict__.update(
            fitted | {cls._objective_name: 0.0},
            init=reported,
            cluster_centers_=reported,
            cluster_weights_=np.ones(k),
            objective_history_=[],
            n_iter_=0,
            converged_=False,
            engine_=rows.engine.name,
            n_features_in_=d,
            _n_features_out=k,
            _space=rows.space,
        )
        return model
