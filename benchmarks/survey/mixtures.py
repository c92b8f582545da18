"""Clusters with shapes. The peer is scikit-learn's GaussianMixture."""

from functools import partial

import sklearn.mixture

import xpcluster as xc

from .inputs import Case, blobs

MIXTURES = (xc.GaussianMixture, sklearn.mixture.GaussianMixture)


def fit(kind, d, k, n, dtype="f8", **options):
    X = blobs(n, d, dtype, groups=k)
    return [partial(each(k, covariance_type=kind, random_state=0, **options).fit, X) for each in MIXTURES]


def method(name, kind, d, n):
    X, sample = blobs(n, d, "f8"), blobs(1000, d, "f8")
    models = (each(5, covariance_type=kind, max_iter=2, random_state=0).fit(sample) for each in MIXTURES)
    return [partial(getattr(model, name), X) for model in models]


def ellipsoids(Estimator, d, n):
    """The baseline is run until it is about as converged."""
    X = blobs(n, d, "f8", groups=4, apart=14)
    theirs = sklearn.mixture.GaussianMixture(4, tol=1e-6, random_state=0)
    return partial(Estimator(4, random_state=0).fit, X), partial(theirs.fit, X)


def unknown_k(n):
    X, k_values = blobs(n, 6, "f8", groups=4, apart=10), range(1, 8)

    def loop():
        return [sklearn.mixture.GaussianMixture(k, random_state=0).fit(X).bic(X) for k in k_values]

    return partial(xc.select_k, xc.GaussianMixture(random_state=0), X, k_values), loop


def cases():
    jobs = [("full", 3, 5, 20_000), ("full", 24, 3, 4000), ("tied", 11, 6, 5000)]
    jobs += [("diag", 11, 6, 10_000), ("diag", 200, 12, 2000), ("spherical", 6, 20, 5000)]
    for kind, d, k, n in jobs:
        title = f"GaussianMixture, {kind}, d={d}, k={k}"
        yield Case(f"{title}, default fit", n, partial(fit, kind, d, k))
        steps = {"init_params": "random", "max_iter": 10, "tol": 0}
        yield Case(f"{title}, 10 iterations", n, partial(fit, kind, d, k, **steps))
    yield Case("GaussianMixture, float32", 10_000, partial(fit, "full", 6, 5, dtype="f4"))
    for name in ("predict", "predict_proba", "score_samples"):
        for kind, d, n in [("full", 6, 50_000), ("diag", 48, 20_000)]:
            yield Case(f"GaussianMixture.{name}, {kind}, d={d}", n, partial(method, name, kind, d), 1)
    yield Case("select_k, GaussianMixture (a loop over k)", 3000, unknown_k)
    for Estimator in (xc.GustafsonKessel, xc.GathGeva):
        for d, n in [(5, 10_000), (17, 3000)]:
            yield Case(f"{Estimator.__name__}, d={d} (GaussianMixture)", n, partial(ellipsoids, Estimator, d))
