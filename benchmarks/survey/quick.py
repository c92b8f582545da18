"""The survey at its small and usual sizes only, without measuring memory."""

from functools import partial

from . import main as survey

main = partial(survey, quick=True)
