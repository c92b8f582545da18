"""Fitted models as files. docs/saved-models.md defines the format, which every later release must open."""

import io
import json
import math
import os
import zipfile
from collections.abc import Callable
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
from array_api_compat import is_array_api_obj, is_dask_array
from numpy.lib import format as npy

from .. import __version__
from .._centroid.records import Event
from .._files import Outputs
from .._kernels.space import Space
from .._validation.axes import check_axes
from .._validation.parameters import check_fuzzifier, check_number
from .._xp import to_host
from .base import CenterEstimator
from .plain import HOMES, plain_type

FORMAT, VERSION = "xpcluster-model", 2

# The fitted attributes of every estimator, in the manner of `CenterEstimator._fitted`. Axes also run over the
# rows (n) and the iterations (t). An attribute's entry in the file has its name without outer underscores.
_COMMON: dict[str, type | str] = {
    "n_iter_": int,
    "converged_": bool,
    "engine_": str,
    "cluster_centers_": "kd",
    "cluster_weights_": "k",
    "labels_": "n",
    "objective_history_": "t",
}
_SCALING = {"shift": "d", "factor": "d", "whitening": "dd", "log_threshold": "d"}

# `_metadata` holds arrays that the command line records about the data. Format 1 had none, and its models
# were fitted on the values of a raster as they are stored.
_METADATA = "metadata."
_FORMAT_1_METADATA = {"metadata.stored_values": True}

# These say where and how loudly to run, which is for the machine that loads the model to decide.
_LOCAL = ("device", "engine", "verbose")


def save(model: CenterEstimator, path: str | os.PathLike[str], *, labels: bool = True) -> None:
    """Write a fitted model to one .npz file, which holds no pickle and loads on any machine.

    An earlier file at `path` is replaced only once the new one is complete.

    Parameters
    ----------
    model : estimator
        `KMeans` or another that has `cluster_centers_`, fitted on any backend.
    path : str or path
        The file to write, under exactly this name.
    labels : bool, default=True
        Keep `labels_`, at 4 bytes a row. Lazy Dask labels are never kept.

    Examples
    --------
    >>> import tempfile, xpcluster as xc
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     xc.save(xc.KMeans(2).fit([[0.0], [1.0], [9.0]]), f"{folder}/model.npz")
    ...     xc.load(f"{folder}/model.npz").predict([[8.0]]).tolist()
    [1]
    """
    name = type(model).__name__
    if name not in HOMES or not (type(model) is plain_type(name) or type(model) is _public_type(name)):
        raise TypeError(
            f"save takes a fitted KMeans or other estimator with centres, and then a path; got {name}."
        )
    if not hasattr(model, "cluster_centers_"):
        raise model._not_fitted_error(f"This {name} is not fitted yet. Call fit first.")
    header, arrays = _describe(model, labels)
    _rebuild(type(model), header, arrays)  # a model whose attributes were set by hand might not load
    text = json.dumps(header, allow_nan=False, indent=1)
    archive = io.BytesIO()  # older NumPy leaves an archive open if a write to it fails
    np.savez(archive, header=np.array(text.encode("ascii")), **arrays)
    with Outputs() as outputs:
        outputs.reserve(Path(path))
        with outputs.draft(Path(path)) as draft:
            draft.write_bytes(archive.getvalue())


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. It holds NumPy arrays, and predicts on any backend.

    Raises
    ------
    ValueError
        If the file is no model, is damaged, or has a newer format than this release knows.
    """
    return load_as(_public_type, path)


def load_as(type_of: Callable[[str], Any], path: str | os.PathLike[str]) -> Any:
    """`load`, with the class that `type_of` gives for the estimator's name."""
    with open(path, "rb") as file:
        try:
            if file.read(2) != b"PK":
                raise _Unreadable("is not a saved xpcluster model")
            with zipfile.ZipFile(file) as archive:
                header = _read_header(archive)
                arrays = {name: _read_array(archive, name) for name in header["arrays"]}
                return _rebuild(type_of(header["estimator"]), header, arrays)
        except _Unreadable as error:
            raise ValueError(f"{os.fspath(path)} {error}.") from None
        except KeyError as error:
            raise ValueError(f"{os.fspath(path)} is damaged: it lacks {error}.") from error
        except MemoryError:
            raise
        except Exception as error:  # the parsers of zip, npy and JSON raise all kinds
            raise ValueError(f"{os.fspath(path)} is damaged or incomplete: {error}") from error


class _Unreadable(Exception):
    """A sound file that this release cannot use."""


def _public_type(name: str) -> Any:
    from . import public

    return getattr(public, name)


def _attributes(model: CenterEstimator) -> dict[str, type | str]:
    return {model._objective_name: float, **model._fitted, **_COMMON}


def _describe(model: Any, labels: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    """The header and the arrays of a model's file."""
    state, space = vars(model), model._space
    arrays = {name: getattr(space, name) for name in _SCALING if getattr(space, name) is not None}
    fitted = {}
    for name, kind in _attributes(model).items():
        entry, value = name.strip("_"), state.get(name)
        if name == "events_":
            fitted[entry] = [
                [int(each.iteration), each.kind, _to_json(float(each.size)), int(each.n_clusters)]
                for each in model.events_
            ]
        elif not isinstance(kind, str):
            fitted[entry] = _to_json(kind(value))
        elif name != "labels_" or (labels and value is not None and not is_dask_array(value)):
            arrays[entry] = _on_host(value)
    arrays |= {_METADATA + name: np.asarray(value) for name, value in state.get("_metadata", {}).items()}

    parameters = {}
    for name, value in model.get_params().items():
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, str | int | float | None):
            if name not in _LOCAL:
                parameters[name] = _to_json(value)
        elif isinstance(value, list | tuple) or hasattr(value, "shape"):
            arrays[name] = _on_host(value).astype(float)

    names = state.get("feature_names_in_")
    return {
        "format": FORMAT,
        "version": VERSION,
        "written_by": __version__,
        "estimator": type(model).__name__,
        "parameters": parameters,
        "feature_names": None if names is None else list(names),
        "space": {name: getattr(space, name) for name in ("dtype", "unit", "metric", "standard_rows")},
        "fitted": fitted,
        "arrays": sorted(arrays),
    }, arrays


def _on_host(value: Any) -> np.ndarray:
    return to_host(value) if is_array_api_obj(value) else np.asarray(value)


def _to_json(value: Any) -> Any:
    return "inf" if value == math.inf else value  # JSON has no infinity


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    """An entry, in this machine's byte order. `numpy.load` may never reach its checksum."""
    if f"{name}.npy" not in archive.namelist():
        raise KeyError(name)
    data = archive.read(f"{name}.npy")
    entry = io.BytesIO(data)
    npy.read_magic(entry)
    shape, by_column, dtype = npy.read_array_header_1_0(entry)
    array = np.frombuffer(data, dtype, offset=entry.tell()).reshape(shape, order="F" if by_column else "C")
    return array.astype(dtype.newbyteorder("="), order="C")


def _read_header(archive: zipfile.ZipFile) -> dict[str, Any]:
    header = json.loads(_read_array(archive, "header").item()) if "header.npy" in archive.namelist() else None
    if not isinstance(header, dict) or header.get("format") != FORMAT:
        raise _Unreadable("is not a saved xpcluster model")
    if header["version"] > VERSION or header["estimator"] not in HOMES:
        raise _Unreadable(
            f"is a {header['estimator']} in format version {header['version']}, from xpcluster "
            f"{header.get('written_by')}. This is xpcluster {__version__}, which reads up to version "
            f"{VERSION}. Upgrade to open it"
        )
    return header


def _rebuild(estimator: Any, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Any:
    fitted = {"noise": "inf", **header["fitted"]}  # format 1 has no noise cluster
    names = header["feature_names"]
    parameters = {
        name: math.inf if value == "inf" else value for name, value in dict(header["parameters"]).items()
    }
    parameters |= {name: arrays[name] for name in signature(estimator).parameters if name in arrays}
    model = estimator(**parameters)

    attributes = _attributes(model)
    if "labels" not in arrays:
        del attributes["labels_"]
    for name, kind in attributes.items():
        entry = name.strip("_")
        setattr(model, name, arrays[entry] if isinstance(kind, str) else kind(fitted[entry]))
    layout = {name.strip("_"): kind for name, kind in attributes.items() if isinstance(kind, str)}
    k, d = _check_arrays(arrays, layout | {name: axes for name, axes in _SCALING.items() if name in arrays})
    if "m_" in attributes:
        check_fuzzifier(model.m_)
    if "noise_" in attributes:
        check_number("noise_", model.noise_, 0)
    model.objective_history_ = model.objective_history_.tolist()
    model.n_features_in_, model._n_features_out = d, k
    if "events_" in attributes:
        model.n_clusters_ = k
        model.events_ = [Event(at, kind, float(size), count) for at, kind, size, count in fitted["events"]]
    if names is not None:
        if len(names) != d:
            raise ValueError(f"it names {len(names)} features, and its centres have {d}.")
        model.feature_names_in_ = np.array(names, dtype=object)
    model._space = _rebuild_space(header["space"], arrays, model._metrics)
    entries = arrays | (_FORMAT_1_METADATA if header["version"] == 1 else {})
    if recorded := [name for name in entries if name.startswith(_METADATA)]:
        model._metadata = {name.removeprefix(_METADATA): np.asarray(entries[name]) for name in recorded}
    return model


def _rebuild_space(entry: dict[str, Any], arrays: dict[str, np.ndarray], metrics: tuple[str, ...]) -> Space:
    tables: dict[str, Any] = {name: arrays[name].astype(np.float64) for name in _SCALING if name in arrays}
    if tables and (missing := {"shift", "factor"} - tables.keys()):
        raise KeyError(min(missing))
    unit = float(entry["unit"])
    positive = all(np.all(tables.get(name, 1) > 0) for name in ("factor", "log_threshold"))
    known = entry["dtype"] in ("float32", "float64") and entry["metric"] in metrics
    if not (known and positive and 0 < unit < math.inf):
        raise ValueError(f"its working space, {entry}, is not valid.")
    standard_rows = bool(entry.get("standard_rows"))  # format 1 has none
    return Space(entry["dtype"], unit, metric=entry["metric"], standard_rows=standard_rows, **tables)


def _check_arrays(arrays: dict[str, np.ndarray], layout: dict[str, str]) -> tuple[int, int]:
    """The numbers of clusters and of features, on which all arrays must agree."""
    sizes = check_axes(arrays, layout)
    for name in layout:
        array = arrays[name]
        may_overflow = name in ("objective_history", "covariances")  # these hold squares
        if array.dtype.kind != ("i" if name == "labels" else "f") or not (
            may_overflow or np.isfinite(array).all()
        ):
            raise ValueError(f"{name} does not hold finite numbers of the right type.")
    return sizes["k"], sizes["d"]
