"""Running many cases side by side, while some fail."""

import asyncio

import pytest

from diagtree.utils.concurrency import Limits, run_each
from diagtree.utils.errors import OutageError


def test_cases_lost_to_an_outage_are_dropped_until_they_pass_the_allowed_share():
    async def work(number):
        if number % 4 == 0:
            raise OutageError("down")
        return number

    def run(share):
        limits = Limits(concurrency=3, max_failed_share=share)
        return asyncio.run(run_each(work, range(8), "round", limits))

    assert run(0.25) == [1, 2, 3, 5, 6, 7]
    with pytest.raises(OutageError, match="2 of 8 cases failed: down"):
        run(0.2)


def test_a_dead_endpoint_is_given_up_on_early_whatever_share_may_fail():
    async def work(number):
        raise OutageError("down")

    with pytest.raises(OutageError, match="stopped after 20 of 1000"):
        asyncio.run(run_each(work, range(1000), "", Limits(concurrency=2, max_failed_share=1.0)))
