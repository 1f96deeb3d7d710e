"""The clinic with treatments, and its best doctor."""

import random
from itertools import islice, product
from math import prod
from statistics import fmean

import pytest

from diagtree.env.actions import Treat
from diagtree.env.environment import begin
from diagtree.env.lookalikes import Lookalikes
from diagtree.toy.best import Planner
from diagtree.toy.treating import TreatingClinic
from helpers import in_env

SMALL = {
    "kind": "treating_clinic",
    "background": 0.1,
    "symptoms": {"fever": "a fever", "rash": "a rash", "itch": "an itch"},
    "conditions": {
        "Pox": {"complaint": "spots", "prior": 2, "symptoms": {"fever": 0.8, "rash": 0.7}},
        "Hives": {"complaint": "spots", "prior": 3, "symptoms": {"itch": 0.9, "rash": 0.4}},
    },
    "hidden_risks": {"allergy": {"chance": 0.3, "words": "an allergy"}},
    "treatments": {
        "Pill": {"price": 1, "helps": {"Pox": 0.9, "Hives": 0.2}, "unsafe_with": ["allergy"]},
        "Salve": {"price": 1, "helps": {"Hives": 0.7}},
        "Rest": {"price": 1, "helps": {"Pox": 0.3, "Hives": 0.1}},
    },
}


def plain_best(clinic, worlds, steps, left):
    """By trying every step in every order. `worlds` weighs each condition with its allergy."""

    def after(step, chance):
        weights = {world: weight * chance(*world) for world, weight in worlds.items()}
        return plain_best(clinic, weights, steps - {step}, left - 1)

    def worth(step):
        if step == "allergy":
            return after(step, lambda _, has: has) + after(step, lambda _, has: not has)
        if table := clinic.chances.get(step):
            return sum(after(step, lambda c, _, o=o: table[c][o]) for o in ("yes", "no"))
        helps, risky = clinic.treatments[step].helps, bool(clinic.treatments[step].unsafe_with)
        now = sum(
            weight * (-clinic.harm if has and risky else helps.get(condition, 0))
            for (condition, has), weight in worlds.items()
        )
        return now + after(step, lambda c, has: not (has and risky) and 1 - helps.get(c, 0))

    return max([0, *map(worth, steps)]) if left else 0


@pytest.mark.parametrize(("left", "harm"), [*product([1, 2, 3, 4], [0.0, 1.0])])
def test_the_planner_finds_what_a_plain_search_does(left, harm):
    clinic = TreatingClinic(**SMALL, harm=harm)
    worlds = {
        (condition, has): prod([prior, chance])
        for condition, prior in [("Pox", 0.4), ("Hives", 0.6)]
        for has, chance in [(True, 0.3), (False, 0.7)]
    }
    steps = {"allergy", *clinic.symptoms, *clinic.treatments}
    planned = Planner(clinic, ["Hives", "Pox"], frozenset()).prospects([], left).max()
    assert planned == pytest.approx(plain_best(clinic, worlds, steps, left))


@pytest.mark.parametrize("max_turns", [5, 9])
def test_the_best_doctor_gets_what_it_planned_and_its_prognoses_come_true(max_turns):
    clinic = TreatingClinic(**SMALL)
    doctor, cases = clinic.reference_doctor(), islice(clinic.generate("test", 0), 1500)

    async def work(env):
        return [await doctor.consult(begin(c, env.config), env.visit(c, 0), 0) for c in cases]

    ends = in_env(work, "actions=all", f"max_turns={max_turns}")
    got = fmean(end.has_good_outcome - any(t.is_harmful for t in end.treatments) for end in ends)
    planned = Planner(clinic, ["Hives", "Pox"], frozenset()).prospects([], max_turns - 1).max()
    assert got == pytest.approx(planned, abs=0.035)
    turns = [turn for end in ends for turn in end.turns if isinstance(turn.action, Treat)]
    helped = fmean(turn.treatments[0].effect == "helps" for turn in turns)
    assert fmean(turn.action.prognosis for turn in turns) == pytest.approx(helped, abs=0.035)
    assert all(end.answer for end in ends)


def test_the_patients_are_the_clinics_and_each_contraindication_can_be_learnt(cases, treated_cases):
    ways = set()
    for plain, case in zip(cases, treated_cases, strict=False):
        assert (case.opening, case.truth) == (plain.opening, plain.truth)
        assert set(plain.facts) < set(case.facts)
        results = {exam.name: exam.result for exam in case.exams}
        for one in case.treatment_effects:
            why = one.contraindication
            assert (one.effect == "harms") == bool(why)
            assert bool(one.exams) == (one.effect == "helps")
            if why:
                ways.add((why in case.opening, why in case.facts, "high" in results.get(why, "")))
    assert ways == {(True, False, False), (False, True, False), (False, False, True)}


def test_a_treatment_for_an_unlisted_condition_is_refused():
    with pytest.raises(ValueError, match="Pill names what is not listed: Gout"):
        TreatingClinic(**SMALL | {"treatments": {"Pill": {"price": 1, "helps": {"Gout": 0.5}}}})


def test_a_case_with_treatments_is_never_redrawn(treated_cases):
    alike, rng = Lookalikes(treated_cases), random.Random(0)
    assert [alike.redrawn(case, rng) for case in treated_cases[:5]] == treated_cases[:5]
