"""Checks of single parameters, whose errors say what is allowed."""

import math
import re
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np


class ParameterError(ValueError):
    """A parameter has a value that it cannot take. The command line names its option instead."""

    def __init__(self, name: str, problem: str) -> None:
        super().__init__(name, problem)
        self.name = name
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.name} {self.problem}"


def check_integer(name: str, value: Any, least: int, *also: str | None) -> None:
    valid = isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least
    _check(name, value, valid, f"an integer of at least {least}", also)


def check_number(name: str, value: Any, least: float, *also: str | None) -> None:
    valid = isinstance(value, Real) and not isinstance(value, bool) and float(value) >= least
    _check(name, value, valid, f"a number of at least {least}", also)


def check_fuzzifier(value: Any) -> None:
    valid = isinstance(value, Real) and 1 < float(value) < math.inf
    _check("m", value, valid, "a number greater than 1", ("auto",))


def check_effort(value: Any) -> None:
    _check(
        "effort",
        value,
        isinstance(value, Real) and 0.1 <= float(value) <= 100,
        "a number from 0.1 to 100",
        (),
    )


def check_device(device: Any, engine: Any) -> None:
    check_choice("engine", engine, ("auto", "array-api"))
    if not (isinstance(device, str) and re.fullmatch(r"cuda:\d+", device)):
        check_choice("device", device, (None, "cpu", "cuda", "cuda:1", "auto"))


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if not (isinstance(value, str | bool | np.bool_ | None) and value in choices):
        raise ParameterError(name, f"must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def _check(name: str, value: Any, valid: bool, wanted: str, also: Collection[str | None]) -> None:
    if not valid and not (isinstance(value, str | None) and value in also):
        raise ParameterError(name, f"must be {' or '.join([wanted, *map(repr, also)])}; got {value!r}.")


def make_generator(random_state: Any) -> np.random.Generator:
    """The host generator of one fit. As in scikit-learn, None follows `numpy.random.seed`."""
    if isinstance(random_state, np.random.Generator):
        return random_state
    if isinstance(random_state, Integral):
        check_integer("random_state", random_state, 0)
        return np.random.default_rng(int(random_state))
    legacy = np.random if random_state is None else random_state
    if not (legacy is np.random or isinstance(legacy, np.random.RandomState)):
        problem = f"must be an integer, a NumPy Generator or RandomState, or None; got {random_state!r}."
        raise ParameterError("random_state", problem)
    return np.random.default_rng(legacy.randint(2**32, size=4, dtype=np.uint32))
