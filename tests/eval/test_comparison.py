"""The figures that compare algorithms, and a challenger with the champion."""

import pytest

from diagtree.eval.comparison import Contest, Finished, Point, Score, standings
from diagtree.report.table import standings_as_markdown


def finished(sft, trained, tokens=(0, 100), repeats=()):
    sft, trained = (
        Score(
            correct={f"c{n}": mark == "1" for n, mark in enumerate(marks) if mark != "-"}, turns=2
        )
        for marks in (sft, trained)
    )
    curve = [
        Point(tokens=spent, seconds=spent / 10, accuracy=(trained if spent else sft).accuracy)
        for spent in tokens
    ]
    return Finished(curve=curve, sft=sft, trained=trained, repeats=repeats)


def test_standings_are_means_over_seeds_and_differences_are_paired():
    results = standings(
        {
            "slow": [finished("1000", "1100", repeats=["c0"]), finished("1000", "100-")],
            "fast": [
                finished("1000", "1110", (0, 80, 80), ["c0"]),
                finished("1000", "1111", (0, 90, 90)),
            ],
        }
    )
    fast = results["fast"]
    assert (fast["accuracy"], fast["seeds"], fast["turns"]) == (7 / 8, [0.75, 1.0], 2)
    assert fast["accuracy_without_repeats"] == pytest.approx(5 / 6)
    assert (fast["curve"], fast["seconds"]) == ([(0, 0.25), (85, 7 / 8)], 8.5)
    assert fast["gain_over_sft"]["difference"] == 5 / 8
    # An outage cost `slow` the last case with one seed, so that is left out for every seed.
    assert results["slow"]["accuracy"] == fast["gain_over"]["slow"]["difference"] == 0.5
    rows = standings_as_markdown(results).splitlines()[2:]
    assert [row.split()[1] for row in rows] == ["`fast`", "`slow`"]
    assert "| -50.0 (" in rows[1]


@pytest.mark.parametrize(("won", "lost", "p"), [(0, 0, 1), (5, 0, 1 / 32), (3, 1, 5 / 16)])
def test_the_paired_test_is_exact_and_one_sided(won, lost, p):
    assert Contest(100, won, lost).p_value == pytest.approx(p)
