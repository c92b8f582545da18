"""Writes docs/api.md from the docstrings."""

import inspect
import re
from pathlib import Path

import xpcluster as xc
from xpcluster._estimators.batched import BatchedResult
from xpcluster._estimators.selection import Selection
from xpcluster._estimators.verdict import Verdict

PAGE = Path(__file__).parent.parent / "api.md"
TABLES = {"Parameters": "Parameter", "Attributes": "Attribute"}
INTRODUCTION = """`docs/scripts/reference.py` writes this page from the docstrings, which `help()` also shows.
A method that an estimator shares with `KMeans` is listed only there; [Limits](limits.md) says which have
`partial_fit` and `from_centers`."""


def signature(name, function):
    kept = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    return f"`{name}{inspect.Signature(kept)}`"


def one_line(text):
    return " ".join(text.split()).replace("``", "`")


def entries(section):
    """(heading, description) for each unindented line."""
    return [map(one_line, found) for found in re.findall(r"(?m)^(\S.*)\n?((?:    .*\n?)*)", section)]


def described(thing):
    summary, *rest = re.split(r"(?m)^(\w+)\n-+\n", inspect.getdoc(thing))
    paragraphs = list(map(one_line, summary.strip().split("\n\n")))
    for title, section in zip(rest[::2], rest[1::2], strict=True):
        if title in TABLES:
            rows = [f"| {TABLES[title]} | Type | Meaning |", "|---|---|---|"]
            for heading, text in entries(section):
                name, _, kind = heading.partition(" : ")
                rows.append(
                    "| " + " | ".join(x.replace("|", r"\|") for x in (f"`{name}`", kind, text)) + " |"
                )
            paragraphs.append("\n".join(rows))
        elif title != "Examples":
            for heading, text in entries(section):
                heading = re.sub(r"^(\w+) : (.*)", r"`\1` (\2)", heading.rstrip("."))
                paragraphs.append(f"{title} {heading}. {text}".strip())
    return paragraphs


def methods(Class):
    rows = ["| Method | Gives |", "|---|---|"]
    for name, method in inspect.getmembers(Class, inspect.isroutine):
        own, shared = (inspect.getattr_static(each, name, None) for each in (Class, xc.KMeans))
        inherited = Class is not xc.KMeans and inspect.unwrap(own) is inspect.unwrap(shared)
        if not name.startswith("_") and method.__module__.startswith("xpcluster") and not inherited:
            rows.append(f"| {signature(name, method)} | {described(method)[0]} |")
    return ["\n".join(rows)] if rows[2:] else []


def page():
    parts = ["# API reference", INTRODUCTION]
    for module in (xc, xc.distance, xc.hierarchy, xc.metrics, xc.plot):
        parts.append(f"## {module.__name__}")
        for name in sorted(module.__all__, key=lambda name: (name != "KMeans", name)):
            thing = getattr(module, name)
            parts += [f"### {name}", signature(name, thing), *described(thing)]
            parts += methods(thing) if inspect.isclass(thing) else []
    parts.append("## Results")
    for Result in (BatchedResult, Selection, Verdict):
        parts += [f"### {Result.__name__}", *described(Result)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
