"""What fitted centres can do: open rows, then label, measure and score them."""

import math
from collections.abc import Callable, Mapping
from copy import copy
from functools import partial
from typing import Any, ClassVar

import numpy as np
from array_api_compat import is_dask_array

from .._centroid.lloyd import hard_model
from .._centroid.model import Model
from .._kernels.contract import Mapper
from .._kernels.csr import Csr
from .._kernels.space import PLAIN, Space
from .._rows.checking import Unusual
from .._rows.engines import open_rows, with_metric
from .._rows.rows import Rows
from .._validation import validate
from .._validation.axes import check_axes
from .._validation.caller import warn
from .._validation.features import check_features
from .._validation.incomplete import check_comparable
from .._validation.inputs import Table, check_out, read_source, read_weight
from .._validation.parameters import check_choice, check_integer
from .._xp import NOTHING, Array, has_float64, like, natural_dtype, on_device_of, put_rows, to_host
from .plain import Plain

Result = Callable[[Rows, Any, str], Array]  # from rows, the fitted model, and the name of a float dtype
Results = Callable[[Rows, Any, str], tuple[Array, ...]]

_FIT_PASSES = 10  # about how many a fit makes


class CenterPredictor(Plain):
    _takes_sparse: ClassVar[bool] = False
    _nan_policies: ClassVar[tuple[str, ...]] = ("raise", "omit")
    _pass_cost: ClassVar[int] = 1
    _distances_have_units: ClassVar[bool] = True  # Mahalanobis distances have none
    # The estimator's own fitted attributes, which are saved: each one's type, or an array's axes, over
    # the clusters (k) and the features (d). Those arrays are renumbered, and moved, with the centres.
    _fitted: ClassVar[Mapping[str, type | str]] = {}
    _fused_on_gpu: ClassVar[bool] = True  # if not, ``device="auto"`` stays on the CPU

    metric: str
    scale: str | None
    nan_policy: str
    device: str | None
    engine: str

    cluster_centers_: Array
    cluster_weights_: np.ndarray
    labels_: Array
    n_features_in_: int
    _space: Space

    def predict(self, X: Any, *, out: Any = None) -> Array:
        """Each row's cluster, shape (n_samples,); -1 for an omitted row.

        `out` is an array, memory map, Zarr array or HDF5 dataset to fill piece by piece and return.
        """
        return self._apply(X, _labels, out)

    def transform(self, X: Any, *, out: Any = None) -> Array:
        """Each row's distance to every centre, shape (n_samples, n_clusters); NaN for an omitted row.

        Distances are measured after `scale`, and between unit vectors under ``cosine`` and ``correlation``.
        `out` is as in `predict`.
        """
        return self._apply(X, partial(_distances, self._distances_have_units), out)

    def nearest_centers(self, X: Any, n: int = 1, *, out: Any = None) -> tuple[Array, Array]:
        """The distances to each row's n nearest centres, and their numbers. No n-by-k table is made.

        Both have the shape (n_samples, n), nearest first and the lowest number first on a tie. Distances are
        those of `transform`. An omitted row gets NaN and -1. `out` is a pair of arrays, each as in `predict`.
        """
        check_integer("n", n, 1)
        if hasattr(self, "cluster_centers_") and n > (k := np.shape(self.cluster_centers_)[0]):
            raise ValueError(f"n={n} is more than the number of centres, {k}.")
        if out is not None and not (isinstance(out, tuple | list) and len(out) == 2):
            raise TypeError("out must be a pair of arrays: one for the distances and one for the numbers.")
        nearest = partial(_nearest, int(n), self._distances_have_units)
        distances, indices = self._apply_several(X, nearest, None if out is None else tuple(out))
        return distances, indices

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The objective of the fitted centres on X, negated so that higher is better."""

        def objective(rows: Rows, model: Model) -> float:
            return -model.objective(rows) * self._objective_unit(rows)

        return self._on_new_rows(objective, self._read_fitted(X), sample_weight)

    def _model(self, rows: Rows, centers: Array, fitted: Mapping[str, Any]) -> Model:
        """The model that has these centres of the working space, and these fitted attributes."""
        return hard_model(rows, centers)

    def _objective_unit(self, rows: Rows) -> float:
        """What turns a model's objective into the reported one."""
        return rows.objective_unit

    def _check_nan_policy(self) -> None:
        check_choice("nan_policy", self.nan_policy, self._nan_policies)
        if self.nan_policy == "partial":
            check_comparable(self.scale, self.metric)

    def _working_dtype(self, dtype: str) -> str:
        return dtype

    def _read(self, X: Any, one_pass: bool = False) -> Table:
        table = read_source(X, one_pass)
        if isinstance(table.values, Csr) and not self._takes_sparse:
            raise TypeError(f"{type(self).__name__} does not take sparse input; KMeans and FuzzyCMeans do.")
        return table

    def _read_fitted(self, X: Any) -> Table:
        if not (hasattr(self, "cluster_centers_") and hasattr(self, "_space")):
            advice = (
                " Centres of your own go in through from_centers or init."
                if hasattr(self, "cluster_centers_")
                else ""
            )
            raise self._not_fitted_error(
                f"This {type(self).__name__} is not fitted yet. Call fit first.{advice}"
            )
        layout = {name: axes for name, axes in self._fitted.items() if isinstance(axes, str)}
        check_axes(vars(self), layout | {"cluster_centers_": "kd"}, d=self.n_features_in_)
        table = self._read(X, one_pass=True)
        check_features(self, X, table.values.shape[1])
        return table

    def _open(
        self, table: Table, sample_weight: Any, k: int, dtype: str = "float32", passes: int = _FIT_PASSES
    ) -> Rows:
        """The rows as they are given, on the device that suits so many `passes`, in at least `dtype`."""
        fused = self._fused_on_gpu and self.metric != "cityblock"
        rows = open_rows(table.values, self.device, self.engine, k, passes * self._pass_cost * fused)
        dtype = self._working_dtype(max(dtype, rows.space.dtype))
        if dtype == "float64" and not has_float64(rows.home):
            warn("This needs float64, which the device of X lacks; computing in float32.")
            dtype = "float32"
        rows.space, rows.n_clusters, rows.pass_cost = PLAIN[dtype], k, self._pass_cost
        if sample_weight is None and table.masked is None:
            return rows
        with on_device_of(rows.home):
            rows.weight, rows.weight_unit = read_weight(sample_weight, rows)
            return rows if table.masked is None else validate.omit(rows, rows.beside(table.masked))

    def _on_new_rows[T](
        self,
        job: Callable[[Rows, Model], T],
        table: Table,
        sample_weight: Any = None,
        first_row: int = 0,
        validate_first: bool = False,
    ) -> T:
        """Run `job` on rows and the fitted model, in the fitted space at a precision that suits both.

        Unless `validate_first`, the job's first pass checks the rows, and the job may have to start again.
        """
        # The rows of a fit go to its device again, since another may round a near tie the other way.
        passes = _FIT_PASSES if getattr(self, "engine_", None) == "triton" else 1
        rows = self._open(table, sample_weight, self.cluster_centers_.shape[0], self._space.dtype, passes)

        def run(rows: Rows) -> T:
            rows = with_metric(rows)
            with NOTHING if rows.space.plain else np.errstate(all="ignore"):
                centers = rows.transform_centers(self.cluster_centers_)
            return job(rows, self._model(rows, validate.check_centers(rows, centers), vars(self)))

        with on_device_of(rows.home):
            if rows.remembers and not validate_first:
                adopted = validate.adopt(rows, self._space, 0.0)
                adopted.unchecked = validate.needs_checking(adopted)
                try:
                    return run(adopted)
                except Unusual:
                    adopted.unchecked = False
            self._check_nan_policy()
            names = getattr(self, "feature_names_in_", None)
            rows, largest, _ = validate.check_finite(rows, self.nan_policy, names, first_row)
            return run(validate.omit_directionless(validate.adopt(rows, self._space, largest)))

    def _apply(self, X: Any, result: Result, out: Any = None) -> Array:
        """A result for each row of X, in the library and on the device of X.

        For a Dask array that is lazy, so `result` must not look at the estimator, which may change.
        """
        return self._apply_several(X, partial(_alone, result), None if out is None else (out,))[0]

    def _apply_several(self, X: Any, results: Results, outs: tuple[Any, ...] | None) -> tuple[Array, ...]:
        table = self._read_fitted(X)
        if outs is None and (isinstance(X, np.ndarray) or not is_dask_array(table.values)):
            return self._results(results, table)
        samples = self._results(results, Table(like(self.cluster_centers_[:1, :], table.home), None))
        if outs is not None:
            for out, sample in zip(outs, samples, strict=True):
                check_out(out, table, sample)
            for span, piece in table.pieces(sum(sum(sample.shape) for sample in samples)):
                for out, values in zip(outs, self._results(results, piece, span.start), strict=True):
                    put_rows(out, span, values if type(out) is type(values) else to_host(values))
            return outs

        from .._rows.chunked import map_chunks, whole_rows

        frozen, chunks = copy(self), whole_rows(table.values, self.device)
        frozen.__dict__.pop("labels_", None)

        def lazily(position: int, sample: Array) -> Array:
            if sample.dtype.kind == "f":
                sample = sample.astype(max(str(sample.dtype), natural_dtype(table.values)))
            return map_chunks(partial(frozen._chunk_result, results, position), chunks, sample)

        return tuple(lazily(*each) for each in enumerate(samples))

    def _results(self, results: Results, table: Table, first_row: int = 0) -> tuple[Array, ...]:
        def job(rows: Rows, model: Model) -> tuple[Array, ...]:
            if (dtype := rows.space.dtype) == "float64":  # the work may be wider than both need
                dtype = max(rows.natural_dtype, natural_dtype(self.cluster_centers_))
            home, rows.summed = table.home, False
            return tuple([like(each, home) for each in results(rows, model, dtype)])

        return self._on_new_rows(job, table, first_row=first_row)

    def _chunk_result(self, results: Results, position: int, chunk: Array, first_row: int) -> Array:
        return self._results(results, read_source(chunk), first_row)[position]

    def __getstate__(self) -> dict[str, Any]:
        """Lazy labels are left out, since they hold all of X."""
        state: Any = super().__getstate__()
        return {name: value for name, value in state.items() if name != "labels_" or not is_dask_array(value)}


def _labels(rows: Rows, model: Model, dtype: str) -> Array:
    return model.labels(rows)


def _distances(have_units: bool, rows: Rows, model: Model, dtype: str) -> Array:
    table = model.distances(rows)
    length = rows.space.length if have_units else 1.0
    reported = table if length == 1 else Mapper(lambda x: (table.run(x)[0] * length,), table.width)
    return model.tabulate(rows, reported, dtype)


def _nearest(count: int, have_units: bool, rows: Rows, model: Model, dtype: str) -> tuple[Array, Array]:
    search, length = model.nearest_few(rows, count), rows.space.length if have_units else 1.0

    def run(x: Array) -> tuple[Array, ...]:
        indices, distances = search.run(x)
        return distances * length, indices

    distances, indices = rows.map(
        Mapper(run, search.width), rows.empty(dtype, count), rows.empty("int32", count)
    )
    return rows.mark_omitted(distances, math.nan), rows.mark_omitted(indices, -1)


def _alone(result: Result, rows: Rows, model: Model, dtype: str) -> tuple[Array]:
    return (result(rows, model, dtype),)
