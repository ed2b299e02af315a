"""The cache, against the standard library's."""

import functools

import numpy as np

from warpenvs.cache import Cache


def test_it_forgets_what_lru_cache_forgets():
    ours, reference = Cache(5, lambda value: 1), functools.lru_cache(5)(str)
    for key in np.random.default_rng(0).integers(9, size=300).tolist():
        assert ours.get(str, key) == reference(key)
        info = reference.cache_info()
        assert (ours.hits, ours.misses, ours.size) == (info.hits, info.misses, info.currsize)


def test_a_result_past_the_budget_stays_until_the_next():
    cache = Cache(10, len)
    for text in ("abc", "d" * 11, "d" * 11):
        cache.get(str, text)
    assert (cache.hits, cache.size) == (1, 11)
    cache.get(str, "abc")
    assert (cache.keys(), cache.size) == ([(str, "abc")], 3)
