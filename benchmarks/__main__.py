"""Runs the suites that are named, or all of them."""

import argparse
import importlib
import warnings

import xpcluster as xc

SUITES = [
    *("lloyd", "defaults", "embeddings", "tradeoff", "quality", "fuzzy", "mixtures", "predict"),
    *("portable", "startup"),
    *("sources", "choosing", "trees", "codebooks", "commands", "scenes", "survey"),
]

if __name__ == "__main__":  # worker processes import this file too
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=", ".join(SUITES))
    parser.add_argument("--only", help="run only the cases whose title has this text")
    arguments = parser.parse_args()

    warnings.simplefilter("ignore")
    xc.show_backends()
    for name in arguments.suites or SUITES:
        suite = importlib.import_module(f"benchmarks.{name}")
        print(f"\n== {suite.__doc__}")
        suite.main(arguments.only)
