"""The centre-based estimators. The peer is scikit-learn, with any preparation it needs, unless named."""

from functools import partial

import numpy as np
import sklearn.cluster
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import preprocessing
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.metrics import calinski_harabasz_score
from threadpoolctl import threadpool_limits

import xpcluster as xc

from .. import peers
from . import inputs
from .inputs import Case, blobs

STEPS = {"max_iter": 10, "tol": 0, "n_init": 1}
PREPARATIONS = {
    ("scale", "standard"): preprocessing.scale,
    ("scale", "minmax"): preprocessing.minmax_scale,
    ("scale", "whiten"): lambda X: PCA(whiten=True).fit_transform(X),
    ("scale", "log"): lambda X: preprocessing.scale(np.sign(X) * np.log1p(np.abs(X))),
    ("scale", "rows"): partial(preprocessing.scale, axis=1),
    ("metric", "cosine"): preprocessing.normalize,
    ("metric", "correlation"): lambda X: preprocessing.normalize(X - X.mean(axis=1, keepdims=True)),
}
KINDS = (inputs.sorted_rows, inputs.duplicates, inputs.heavy_tails, inputs.far_from_zero)
LAYOUTS = (np.asfortranarray, inputs.strided, inputs.frame, inputs.polars_frame)


def named(function):
    return function.__name__.replace("asfortranarray", "Fortran order").replace("_", " ")


def start_of(X, k):
    rows = np.unique(np.asarray(X)[:: max(1, len(X) // (40 * k))].astype(float), axis=0)
    return np.random.default_rng(0).permutation(rows)[:k]


def lloyd(d, k, n, dtype="f4", change=np.asarray, weighted=False, **options):
    X = change(blobs(n, d, dtype))
    start, weight = start_of(X, k), np.random.default_rng(0).random(n) if weighted else None
    ours, theirs = (
        xc.KMeans(k, init=start, **STEPS, **options),
        sklearn.cluster.KMeans(k, init=start, **STEPS),
    )
    return partial(ours.fit, X, sample_weight=weight), partial(theirs.fit, X, sample_weight=weight)


def one_thread(make, n):
    def limited(run):
        with threadpool_limits(1):
            run()

    return [partial(limited, run) for run in make(n)]


def prepared(option, d, n):
    X = blobs(n, d)
    ours = xc.KMeans(7, init=X[:7], **STEPS, **dict([option]))

    def theirs():
        ready = PREPARATIONS[option](X)
        sklearn.cluster.KMeans(7, init=ready[:7], **STEPS).fit(ready)

    return partial(ours.fit, X), theirs


def omitting(n):
    X = blobs(n, 17)
    X[7::97, 3] = np.nan
    theirs = sklearn.cluster.KMeans(7, init=X[:7], **STEPS)
    ours = xc.KMeans(7, init=X[:7], nan_policy="omit", **STEPS)
    return partial(ours.fit, X), lambda: theirs.fit(X[np.isfinite(X).all(axis=1)])


def incomplete(d, k, n):
    """The baseline fills the gaps with means."""
    X = inputs.gaps(blobs(n, d))
    ours, theirs = (
        xc.KMeans(k, nan_policy="partial", random_state=0),
        sklearn.cluster.KMeans(k, random_state=0),
    )
    return partial(ours.fit, X), lambda: theirs.fit(SimpleImputer().fit_transform(X))


def medians(d, n):
    X = blobs(n, d)

    def loop(centers=X[:7]):
        for _ in range(STEPS["max_iter"]):
            labels = cdist(X, centers, "cityblock").argmin(axis=1)
            centers = np.array([np.median(X[labels == j], axis=0) for j in range(7)])

    return partial(xc.KMeans(7, init=X[:7], metric="cityblock", **STEPS).fit, X), loop


def default_fit(d, k, n, change=np.asarray, **options):
    X = change(blobs(n, d))
    ours, theirs = xc.KMeans(k, random_state=0, **options), sklearn.cluster.KMeans(k, random_state=0)
    if options:  # times the start, against scikit-learn's
        ours.set_params(**STEPS), theirs.set_params(**STEPS)
    return partial(ours.fit, X), partial(theirs.fit, X)


def method(name, d, k, n, dtype="f4", change=np.asarray):
    X, sample = change(blobs(n, d, dtype)), change(blobs(2 * k + 200, d, dtype))
    models = (each(k, init=start_of(sample, k), max_iter=1) for each in (xc.KMeans, sklearn.cluster.KMeans))
    return [partial(getattr(model.fit(sample), name), X) for model in models]


def batches(d, k, n):
    X = blobs(n, d)

    def feed(Estimator):
        model = Estimator(k, random_state=0)
        for start in range(0, n, 4096):
            model.partial_fit(X[start : start + 4096])

    return partial(feed, xc.KMeans), partial(feed, sklearn.cluster.MiniBatchKMeans)


def sparse_rows(d, k, n):
    X = sparse.random_array((n, d), density=17 / d, format="csr", dtype="f4", rng=0)
    start = np.random.default_rng(0).random((k, d), "f4") / d
    return [partial(each(k, init=start, **STEPS).fit, X) for each in (xc.KMeans, sklearn.cluster.KMeans)]


def fuzzy(d, k, m, n, dtype="f4", name="fit", **options):
    X = blobs(n, d, dtype, groups=k, apart=10 + d**0.5)
    start = xc.KMeans(k, random_state=0, max_iter=1).fit(X).cluster_centers_
    ours = xc.FuzzyCMeans(k, m=m, init=start, accelerate=False, **STEPS, **options)
    theirs = partial(peers.fuzzy_c_means, X, k, m, STEPS["max_iter"])
    if name == "fit":
        return partial(ours.fit, X), theirs
    return partial(ours.fit(X).predict_proba, X), partial(
        peers.fuzzy_c_means(X[:200], k, m, 1).soft_predict, X
    )


def fuzzy_default(d, n, change=np.asarray, **options):
    """The peer has no noise cluster, and any gaps are filled with means for it."""
    from fcmeans import FCM

    X = change(blobs(n, d, groups=7, apart=10 + d**0.5))
    complete = SimpleImputer().fit_transform if change is inputs.gaps else np.asarray
    ours, theirs = xc.FuzzyCMeans(7, random_state=0, **options), partial(FCM, n_clusters=7, random_state=0)
    return partial(ours.fit, X), lambda: theirs().fit(complete(X))


def unknown_k(fit, d, n, change=np.asarray):
    """The baseline tries each k up to twice the hint once."""
    X = change(blobs(n, d, apart=14))

    def loop():
        for k in range(2, 15):
            calinski_harabasz_score(X, sklearn.cluster.KMeans(k, random_state=0).fit_predict(X))

    return partial(fit, X), loop


def cases():
    shapes = [(1, 7, 300_000), (5, 2, 300_000), (17, 7, 100_000), (100, 2, 30_000), (100, 7, 30_000)]
    shapes += [(1536, 7, 3000), (5, 1000, 10_000), (100, 1000, 5000), (1536, 1000, 1500)]
    for d, k, n in shapes:
        least = max(200, k + k // 4)
        yield Case(f"KMeans, 10 iterations, d={d}, k={k}", n, partial(lloyd, d, k), least)
        yield Case(
            f"KMeans, default fit, d={d}, k={k}", n // (1 + (k < 1000)), partial(default_fit, d, k), least
        )
    yield Case("KMeans, 10 iterations, d=5, k=20000", 22_000, partial(lloyd, 5, 20_000), 21_000)

    usual = partial(lloyd, 17, 7)
    for dtype in ("f2", "f8", "u1", "i2", "i4", "i8", "?"):
        yield Case(f"KMeans, {np.dtype(dtype)}", 50_000, partial(usual, dtype=dtype))
    for change in (*LAYOUTS, *KINDS):
        yield Case(f"KMeans, {named(change)}", 50_000, partial(usual, change=change))
    for change in KINDS:
        yield Case(
            f"KMeans, default fit, {named(change)}", 30_000, partial(default_fit, 17, 40, change=change)
        )
    yield Case("KMeans, weights", 50_000, partial(usual, weighted=True))
    yield Case("KMeans, omitted rows", 50_000, omitting)
    for d, k, n in [(6, 5, 20_000), (48, 12, 5000)]:
        yield Case(f"KMeans, incomplete rows, d={d} (after SimpleImputer)", n, partial(incomplete, d, k))
    for d, k, n in [(3, 4, 1000), (11, 9, 2000), (48, 300, 15_000)]:
        yield Case(f"KMeans, default fit, d={d}, k={k}", n, partial(default_fit, d, k), max(100, 2 * k))
    yield Case("KMeans, one thread", 50_000, partial(one_thread, usual))
    yield Case("KMeans, portable engine", 10_000, partial(usual, engine="array-api"), fused=False)
    for option in PREPARATIONS:
        for d, n in [(5, 100_000), (100, 10_000)]:
            yield Case(f"KMeans, {option[0]}={option[1]}, d={d}", n, partial(prepared, option, d))
    for d, n in [(5, 30_000), (100, 3000)]:
        yield Case(f"KMeans, cityblock, d={d} (a SciPy loop)", n, partial(medians, d))
    for init in ("k-means++", "k-means||", "random", "uniform", "maximin", "canopy", "hierarchical"):
        yield Case(f"KMeans, init={init}", 30_000, partial(default_fit, 17, 40, init=init))
    for d, k, n in [(5, 7, 100_000), (100, 100, 20_000)]:
        yield Case(f"KMeans.partial_fit, d={d}, k={k}", n, partial(batches, d, k))
    for d, k in [(100, 7), (20_000, 7), (1536, 100)]:
        yield Case(f"KMeans, sparse, d={d}, k={k}", 10_000, partial(sparse_rows, d, k))

    for name in ("predict", "transform", "score"):
        for d, k, n in [
            (1, 2, 500_000),
            (17, 7, 100_000),
            (1536, 7, 3000),
            (100, 1000, 3000),
            (1536, 1000, 500),
        ]:
            yield Case(f"KMeans.{name}, d={d}, k={k}", n, partial(method, name, d, k), 1)
    yield Case("KMeans.predict, d=5, k=20000", 3000, partial(method, "predict", 5, 20_000), 1)
    yield Case("KMeans.predict, uint8", 300_000, partial(method, "predict", 5, 7, dtype="u1"), 1)
    for change in LAYOUTS:
        yield Case(
            f"KMeans.predict, {named(change)}", 100_000, partial(method, "predict", 17, 7, change=change), 1
        )

    jobs = [(1, 2, 2, "f4", 100_000), (5, 7, 1.3, "f8", 10_000), (17, 100, 1.3, "f4", 1000)]
    for d, k, m, dtype, n in [*jobs, (1536, 7, 1.1, "f4", 300)]:
        for name in ("fit", "predict_proba"):
            title = f"FuzzyCMeans.{name}, d={d}, k={k} (fuzzy-c-means)"
            yield Case(title, n, partial(fuzzy, d, k, m, dtype=dtype, name=name), max(200, 2 * k))
    yield Case("FuzzyCMeans, portable engine", 5000, partial(fuzzy, 5, 7, 2, engine="array-api"), fused=False)
    for d, n in [(5, 3000), (100, 1000)]:
        yield Case(f"FuzzyCMeans, default fit, d={d} (fuzzy-c-means)", n, partial(fuzzy_default, d))
    for title, options in {
        "noise": {"change": inputs.strays, "noise": "auto"},
        "incomplete rows": {"change": inputs.gaps, "nan_policy": "partial"},
    }.items():
        for d, n in [(3, 3000), (24, 1500)]:
            yield Case(
                f"FuzzyCMeans, {title}, d={d} (fuzzy-c-means)", n, partial(fuzzy_default, d, **options)
            )

    finders = {
        "ISODATA": xc.ISODATA(7, random_state=0).fit,
        "FuzzyISODATA": xc.FuzzyISODATA(7, random_state=0).fit,
        "select_k": partial(xc.select_k, xc.KMeans(random_state=0), k_values=range(2, 15)),
    }
    for name, fit in finders.items():
        for d, n in [(1, 10_000), (17, 5000), (100, 2000)]:
            yield Case(f"{name}, d={d} (a loop over k)", n, partial(unknown_k, fit, d))
        yield Case(f"{name}, heavy tails", 5000, partial(unknown_k, fit, 5, change=inputs.heavy_tails))
