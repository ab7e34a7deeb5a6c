"""Narrowing a failure down, against seeded sets of conflicts."""

import random
from functools import cache

import pytest

from crashguard.doctor.orders import examine_orders


def judge(conflicts):
    @cache
    def works(order):
        return not any(tuple(name for name in order if name in each) == each for each in conflicts)

    return works


@pytest.mark.parametrize("size", [2, 3])
def test_finds_the_smallest_group_without_trying_every_order(size):
    chance = random.Random(size)
    for _ in range(200):
        names = tuple(f"m{number}" for number in range(chance.randint(size, 64)))
        conflict = tuple(sorted(chance.sample(names, size), key=names.index, reverse=chance.random() < 0.5))
        works = judge([conflict])

        verdict = examine_orders(names, works)

        assert works.cache_info().currsize <= 2 + size * 7
        assert verdict.conflicts == [conflict]
        assert works(verdict.working_order)


def test_finds_an_order_when_forwards_and_backwards_both_fail():
    conflicts = [("a", "c"), ("e", "d"), ("b", "e")]
    works = judge(conflicts)

    verdict = examine_orders(tuple("abcde"), works)

    assert sorted(verdict.working_order) == list("abcde")
    assert works(verdict.working_order)
    assert set(verdict.conflicts) <= set(conflicts)


def test_pair_that_fails_in_both_orders():
    verdict = examine_orders(tuple("abcd"), judge([("b", "d"), ("d", "b")]))

    assert verdict == ([("b", "d"), ("d", "b")], None)
