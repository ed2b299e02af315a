"""Dividing a test's cases between the quick tier, which plain `pytest` runs, and `pytest -m slow`.

Nearly all of a cold run goes to compiling, so a case is quick if other quick tests use its kernel, or if nothing else
shows its feature.
"""

import pytest


def sweep(values, quick=()):
    """The values as parameters of a test. Those that are not in `quick` are marked slow."""
    assert all(value in values for value in quick), quick
    return [pytest.param(value, marks=() if value in quick else pytest.mark.slow) for value in values]
