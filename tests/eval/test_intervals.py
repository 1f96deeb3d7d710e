"""Confidence intervals, against published examples and scipy."""

import pytest
from scipy.stats import ttest_1samp

from diagtree.eval.intervals import mean, over_seeds, paired_difference, wilson_interval


def test_a_means_interval_is_near_the_normal_one_and_one_value_has_none():
    # 0 to 99 have a deviation of 28.9, so the mean of 49.5 is good to 1.96 * 2.89.
    assert mean("x", range(100))["x_ci"] == pytest.approx((43.8, 55.2), abs=0.6)
    assert (mean("x", [3]), mean("x", [])) == ({"x": 3, "x_ci": None}, {"x": None, "x_ci": None})


def test_wilsons_interval():
    assert wilson_interval(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert wilson_interval(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)


def test_the_paired_interval_matches_newcombes_example_and_is_never_a_point():
    pairs = [(True, True)] * 36 + [(True, False)] * 12 + [(False, True)] * 2
    difference, interval = paired_difference(pairs)
    assert (difference, *interval) == pytest.approx((0.2, 0.0569, 0.3404), abs=1e-4)
    difference, (low, high) = paired_difference([(True, True), (False, False)] * 20)
    assert low < difference == 0 < high


@pytest.mark.parametrize(
    ("table", "varying"),
    [([[0.2] * 4, [0.5] * 4, [0.6] * 4], [0.2, 0.5, 0.6]), ([[1, 0, 1, 1]] * 3, [1, 0, 1, 1])],
    ids=["seeds", "cases"],
)
def test_where_only_seeds_or_only_cases_vary_the_interval_is_students(table, varying):
    assert over_seeds(table)[1] == pytest.approx(ttest_1samp(varying, 0).confidence_interval())
