"""The commands. Each takes a job and its own options, and returns a summary."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from statistics import median
from typing import Any

import numpy as np

import xpcluster as xc

from . import methods, steps, summaries
from .jobs import Job
from .sources import Clustering, Reading, Source, thinned
from .starts import init_file, read_centers
from .summaries import Summary
from .wording import counted, explain, joined


def run(command: Callable[..., Summary], options: dict[str, Any]) -> Summary:
    """Run a command on the options that were set, so that the others keep the library's defaults."""
    given = {name: value for name, value in options.items() if value is not None}

    def take(kind: type) -> dict[str, Any]:
        return {each.name: given.pop(each.name) for each in fields(kind) if each.name in given}

    job = Job(reading=Reading(**take(Reading)), **take(Job))
    with job.running(init_file(given.get("init"))):
        summary = command(job, **given)
    return summary | {"written": list(map(str, job.destinations()))}


def fit(
    job: Job,
    method: str,
    k: str,
    scale: str,
    drop_outliers: bool,
    noise: bool,
    criterion: str | None = None,
    **parameters: Any,
) -> Summary:
    if start := init_file(parameters.get("init")):
        del parameters["init"]
    if noise:
        parameters["noise"] = "auto"
    if job.reading.keep_incomplete:
        parameters["nan_policy"] = "partial"
    recipe = methods.Recipe(method, methods.parse_k(k), parameters | _shared(job), criterion)
    estimator = recipe.estimator()
    _check_memberships(job, estimator)
    source = job.read(estimator.n_clusters)
    if start:
        centers = read_centers(start, source, recipe.k)
        recipe = recipe._replace(k=len(centers)).suited_to(source, init=centers)
    recipe = recipe.suited_to(source, scale=steps.choose_scale(source, scale, parameters))
    clustering, facts = _find_clusters(job, source, recipe, drop_outliers)
    summary = job.deliver(source, clustering, **facts)
    if job.save:
        source.annotate(clustering.model)
        with job.outputs.draft(job.save) as draft:
            xc.save(clustering.model, draft, labels=False)
    return summary


def _find_clusters(
    job: Job, source: Source, recipe: methods.Recipe, drop_outliers: bool
) -> tuple[Clustering, Summary]:
    """The clusters, and what the summary says of their fit."""
    outliers = weight = None
    if drop_outliers:
        job.say("Looking for outliers")
        outliers = steps.find_outliers(source.X, recipe.estimator())
        weight = ~outliers
    rows, width = source.X.shape
    job.say(f"Fitting {recipe.method} to {counted(rows, source.unit)} of {counted(width, source.feature)}")
    model, selection = recipe.for_sample(source).fit(source.X, weight)
    if "min_size" in recipe.parameters:  # as it was given, for a map's tags and for --save
        model.min_size = recipe.parameters["min_size"]
    labels = model.labels_ if outliers is None else np.where(outliers, -1, model.labels_)
    if source.unit == "row":
        job.notes += steps.doubts(model, selection)
    if not job.reading.keep_incomplete:
        job.notes += steps.advice_on_gaps(source, labels)
    noise = steps.find_noise(model, source.X, model.labels_)
    facts = summaries.of_fit(model, source, selection) | steps.verdict_on(source, model, selection, weight)
    return Clustering(len(model.cluster_centers_), model, labels, outliers, selection, noise=noise), facts


def _shared(job: Job) -> dict[str, Any]:
    """The estimator's parameters that reading needs too."""
    sample = {"max_samples": job.reading.max_samples} if job.reading.max_samples else {}
    return {"random_state": job.reading.seed, "verbose": job.verbose, **sample}


def _check_memberships(job: Job, model: Any) -> None:
    wanted = "--memberships" if job.memberships else "--confidence" if job.reading.confidence else None
    if wanted and not hasattr(model, "predict_proba") and job.reading.classify != "likelihood":
        soft = [name for name in methods.ESTIMATORS if hasattr(methods.estimator_type(name), "predict_proba")]
        other = ", or --classify likelihood" * (job.kind.unit == "pixel")
        raise ValueError(f"{wanted} needs a fit with --method {joined(soft, 'or')}{other}.")


def predict(job: Job, device: str) -> Summary:
    fitted = job.reading.fitted.set_params(device=device)
    if fitted.nan_policy == "raise":
        fitted.nan_policy = "omit"
    _check_memberships(job, fitted)
    k = len(fitted.cluster_centers_)
    source = job.read(k)
    if not len(source.X):  # a raster labels its own pixels
        return job.deliver(source, Clustering(k, fitted))
    labels = fitted.predict(source.X)
    return job.deliver(
        source, Clustering(k, fitted, labels, noise=steps.find_noise(fitted, source.X, labels))
    )


def compare(
    job: Job, k: str, seeds: int, scale: str, method: list[str] | None = None, **parameters: Any
) -> Summary:
    names, ks = [name.strip() for each in method or () for name in each.split(",")], methods.parse_k(k)
    if unknown := set(names) - set(methods.ESTIMATORS):
        raise ValueError(f"--method takes {', '.join(methods.ESTIMATORS)}; got {min(unknown)!r}.")
    source, first = job.read(), job.reading.seed
    parameters["scale"] = steps.choose_scale(source, scale, parameters)
    results: list[dict[str, Any]] = []
    for name in names or [name for name in methods.ESTIMATORS if name != "balanced"]:
        job.say(f"Fitting {name} with {counted(seeds, 'seed')}")
        own = {key: value for key, value in parameters.items() if key != "m" or methods.takes(name, key)}
        recipe = methods.Recipe(name, ks, own | _shared(job))
        recipes = [recipe.suited_to(source, random_state=first + j, verbose=False) for j in range(seeds)]
        with suppress(ValueError):  # this fit only loads the kernels, so that the others time the method
            recipes[0].fit(source.X[thinned(len(source.X), 2000)])
        try:
            runs, omitted = zip(*(_trial(source, each) for each in recipes), strict=True)
        except ValueError as error:
            if names or not results:
                raise
            job.notes.append(f"{name} was not run. {explain(error)}")
            continue
        medians = {key: median(each[key] for each in runs) for key in runs[0]}
        results.append({"method": name, **medians, "runs": list(runs)})
    summary = summaries.of_source(source, len(source.X) - omitted[0], omitted[0], job.notes)
    return summary | {"comparison": results}


def _trial(source: Source, recipe: methods.Recipe) -> tuple[dict[str, float], int]:
    """The time and the scores of one fit, and how many rows it omitted."""
    start = time.perf_counter()
    model, _ = recipe.fit(source.X)
    seconds = time.perf_counter() - start
    return {
        "clusters": len(model.cluster_centers_),
        "seconds": seconds,
        "iterations": model.n_iter_,
        "objective": summaries.objective(model),
        **steps.validity(model, source.X),
        **summaries.agreement(source, model.labels_),
    }, int(np.count_nonzero(model.labels_ < 0))


def tree(job: Job, method: str, metric: str, leaves: int, scale: str, **cuts: float) -> Summary:
    if job.kind.unit == "pixel":
        raise ValueError("tree takes a table or an array. To classify a raster, use fit.")
    if len(cuts) > 1 or (not cuts and job.destinations() != [job.plot]):
        raise ValueError("Cut the tree with one of --cutoff, --height and -k, or only draw it with --plot.")
    if np.isnan([*cuts.values()]).any():
        raise ValueError(f"--{min(cuts)} must be a number.")
    source = job.read()
    if (count := np.isfinite(source.X[:]).all(axis=1).sum()) < 2:
        raise ValueError(f"A tree needs at least 2 complete rows, and {source.path} has {count}.")
    chosen = steps.choose_scale(source, scale, {"metric": metric, **cuts})
    rows, kept, scaling = steps.complete_rows(source.X, chosen)
    job.say(f"Linking {counted(len(rows), 'row')} of {counted(rows.shape[1], 'column')}")
    Z = xc.hierarchy.linkage(rows, method, metric, verbose=job.verbose)
    labels = np.where(kept, 0, -1).astype(np.int32)
    for name, value in cuts.items():
        criterion = {"cutoff": "inconsistent", "height": "distance", "k": "maxclust"}[name]
        labels[kept] = xc.hierarchy.fcluster(Z, value, criterion) - 1
    k = int(labels.max()) + 1
    if k != cuts.get("k", k):
        job.notes.append(f"No height cuts this tree into {cuts['k']} clusters; the next number below is {k}.")
    drawing = {
        "Z": Z,
        "leaves": leaves,
        "k": 1 if "cutoff" in cuts else k,
        "rows": source.row_numbers()[kept],
    }
    if job.plot:
        from .figures import save_tree

        with job.outputs.draft(job.plot) as draft:
            save_tree(draft, **drawing)
    facts = {"method": f"{method} linkage", "metric": metric, "scale": chosen}
    if not cuts:
        return summaries.of_source(source, len(rows), len(kept) - len(rows), job.notes) | facts
    return job.deliver(source, Clustering(k, None, labels, tree=drawing, tree_scaling=scaling), **facts)
