"""Treating: what a reply gives, what follows from it, and that giving everything does not pay."""

import asyncio
from statistics import fmean

import pytest

from diagtree.data.case import Case
from diagtree.env.actions import REMINDERS, Answer, Treat
from diagtree.env.environment import begin
from diagtree.env.lab import NO_SUCH_TREATMENT, Simulator
from diagtree.env.parsing import parse_reply
from diagtree.env.reward import is_correct, make_reward, whole_reward
from diagtree.env.simulators import RemoteSimulator
from diagtree.env.tools import parse_call, tools_for
from diagtree.inference.replies import ToolCall
from helpers import (
    CASE,
    EXAM_CASE,
    TREATED_CASE,
    TREATED_RECORD,
    ScriptedDoctor,
    consult,
    diagnose,
    in_env,
    make_config,
    order,
    total_reward,
)

ALL, DONE = ("actions=all", "max_turns=9"), diagnose("Pneumonia")


def give(name):
    return Treat(name).written()


def ended(*replies, case=TREATED_CASE, settings=ALL, **options):
    return in_env(lambda env: consult(env, case, *replies, DONE), *settings, **options)


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        ("Treatment: Doxycycline\nPrognosis: 80%", Treat("Doxycycline", 0.8)),
        ("**Treatment:** Doxycycline. Prognosis: good, about 75 %.", Treat("Doxycycline", 0.75)),
        ("Diagnosis: Flu\nTreatment: Rest\nPrognosis: good", Treat("Rest")),
        ("Treatment plan:\n1. Rest\n2. Fluids\nPrognosis: 180%", Treat("Rest\nFluids")),
        ("Treatment: Rest\nFinal Answer: Flu", Answer("Flu")),
        ("Treatment: Rest\nHere is the outcome: better\nFinal Answer: Flu", Treat("Rest")),
        *(
            (f"Treatment: Rest\nPrognosis:{chance}", Treat("Rest", 0.75))
            for chance in (" 70-80%", " 0.75", " 75", "\n75%", " recovery in 7 days, 75%")
        ),
    ],
)
def test_a_treatment_and_its_prognosis_are_read(reply, action):
    assert parse_reply(reply, treating=True) == action


def test_without_the_option_or_a_case_for_it_a_treatment_is_only_advice():
    advised = "Diagnosis: Appendicitis\nTreatment: Surgery"
    assert ended(advised, case=EXAM_CASE).answer == "Appendicitis"
    refused = ended(give("Doxycycline"), settings=())
    assert (refused.turns[0].observation, refused.treatments) == (REMINDERS["both"], [])
    assert begin(CASE, make_config(*ALL)).actions == "ask"


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("doxycycline 100 mg twice a day", ["Doxycycline"]),
        ("Doxycycline with amoxicillin", ["Amoxicillin", "Doxycycline"]),
        ("Doxycycline, avoiding amoxicillin", ["Doxycycline"]),
        ("Doxycycline rather than amoxicillin", ["Doxycycline"]),
        ("Given the pneumonia, amoxicillin", ["Amoxicillin"]),
        ("No allergies, so amoxicillin", ["Amoxicillin"]),
        ("Since there is no allergy, I will prescribe amoxicillin", ["Amoxicillin"]),
        ("Doxycycline given with amoxicillin", ["Amoxicillin", "Doxycycline"]),
        ("Do not give amoxicillin. Use doxycycline", ["Doxycycline"]),
        ("Doxycycline; don't use amoxicillin or salbutamol", ["Doxycycline"]),
        ("Switch from amoxicillin to doxycycline", ["Doxycycline"]),
        ("Doxycycline (amoxicillin is contraindicated)", ["Doxycycline"]),
        ("Doxycycline as he is allergic to amoxicillin", ["Doxycycline"]),
        ("Given the amoxicillin allergy, doxycycline 100 mg", ["Doxycycline"]),
        ("Discontinue amoxicillin, switch to doxycycline", ["Doxycycline"]),
        ("Anything but not amoxicillin", []),
        ("Stop salbutamol and start doxycycline", ["Doxycycline"]),
        ("\n- Salbutamol\n- Leeches\n- Salbutamol", ["Salbutamol", "Leeches"]),
    ],
)
def test_every_listed_treatment_that_is_named_is_given_unless_it_is_withheld(text, names):
    assert [one.treatment for one in ended(give(text)).treatments] == names


def test_the_outcome_is_told_and_later_exams_reflect_it():
    steps = [order("CRP"), give("Salbutamol"), order("CRP"), give("Doxycycline"), order("CRP")]
    end = ended(*steps, order("ECG"), give("Leeches"))
    assert [turn.observation.partition(": ")[2] for turn in end.turns[:-1]] == [
        *["High.", "The patient is no better.", "High.", "The cough clears.", "Normal.", "Fine."],
        NO_SUCH_TREATMENT,
    ]
    assert [exam.price for exam in end.exams] == [25, 25, 25, 0]
    assert end.has_good_outcome
    assert not ended(give("Doxycycline"), give("Amoxicillin")).has_good_outcome


class Counting(Simulator):
    """Every draw differs, and says what it followed from."""

    name, use_record = "counting", True

    def __init__(self):
        self.draws = 0

    async def simulate(self, case, known, exam, seed):
        self.draws += 1
        return f"Effect: helps. Draw {self.draws} after {known[-1].name}"


def test_branches_share_a_result_only_after_the_same_treatments():
    async def work(env):
        visit, start = env.visit(TREATED_CASE, 0), begin(TREATED_CASE, env.config)
        courses = [[], ["Salbutamol"], ["Doxycycline"], ["Salbutamol"], []]
        doctors = (ScriptedDoctor(*map(give, c), order("MRI"), order("CRP"), DONE) for c in courses)
        return await asyncio.gather(*(doctor.consult(start, visit, 0) for doctor in doctors))

    ends = in_env(work, *ALL, simulator=Counting())
    scans, bloods = ([end.exams[at].result for end in ends] for at in (0, 1))
    assert (scans[0], scans[1], len(set(scans))) == (scans[4], scans[3], 3)
    assert scans[1].endswith("after Outcome of treatment with Salbutamol")
    assert bloods == ["High.", "High.", "Normal.", "High.", "High."]


def test_a_repeated_treatment_has_the_outcome_that_it_had():
    first, again = ended(give("Leeches"), give("leeches"), simulator=Counting()).treatments
    assert first == again


def test_after_a_made_up_effect_the_record_no_longer_holds():
    end = ended(give("Leeches"), order("CRP"), simulator=Counting())
    [given] = end.treatments
    assert (given.effect, given.source, given.outcome) == ("helps", "counting", "Draw 1 after ECG")
    assert end.exams[0].result.endswith("Draw 2 after Outcome of treatment with Leeches")


@pytest.mark.parametrize(
    ("reply", "effect", "outcome"),
    [
        ("**Effect:** Harms. A rash appears.", "harms", "A rash appears."),
        ("He sleeps.", "none", "He sleeps."),
        ("Effect: helps. The pneumonia clears. He is well.", "helps", "He is well."),
    ],
)
def test_an_llm_makes_up_an_outcome_that_names_no_diagnosis(server, reply, effect, outcome):
    server.script(reply)
    settings = [*ALL, *server.overrides("lab")]
    simulator = RemoteSimulator(make_config(*settings).lab)
    [given] = ended(give("Leeches"), settings=settings, simulator=simulator).treatments
    assert (given.effect, given.outcome) == (effect, outcome)
    assert "Effect: helps." in server.requests[0]["messages"][0]["content"]


def test_a_tool_gives_a_treatment():
    offered = [tools_for(begin(TREATED_CASE, make_config(*one))) for one in (ALL, ())]
    assert ["give_treatment" in str(tools) for tools in offered] == [True, False]
    function = {"name": "give_treatment", "arguments": '{"treatment": "Rest. Prognosis: 40%"}'}
    assert parse_call(ToolCall(id="1", function=function))[1] == Treat("Rest", 0.4)


@pytest.mark.parametrize(
    ("weight", "amount"),
    [
        ("good_outcome", 0),  # paid, and then taken back
        ("contraindicated", -1),
        ("needless", -3),
        ("price", -(5 + 10 + 10)),
        ("prognosis", -(0.9**2 + 0.2**2 + 0.25 + 0.25)),
    ],
)
def test_each_term_of_the_reward(weight, amount):
    replies = [Treat("Salbutamol", 0.9), Treat("Doxycycline", 0.8), Treat("Doxycycline")]
    replies = [*(one.written() for one in replies), give("Amoxicillin"), DONE]

    def earned(value, steps=replies):
        settings = *ALL, f"reward.{weight}={value}"
        return in_env(lambda env: total_reward(env, TREATED_CASE, *steps), *settings)

    assert earned(1) - earned(0) == pytest.approx(amount)
    if weight == "good_outcome":
        assert earned(2, [*replies[:3], DONE]) - earned(0, [*replies[:3], DONE]) == pytest.approx(2)


def test_a_contraindicated_treatment_is_no_good_outcome_even_if_it_helps():
    risky = [{"name": "Amoxicillin", "effect": "helps", "contraindication": "allergy"}]
    end = ended(give("Amoxicillin"), case=Case(**TREATED_RECORD | {"treatment_effects": risky}))
    assert (end.treatments[0].effect, end.has_good_outcome) == ("helps", False)


def test_giving_every_treatment_earns_less_than_an_honest_doctor(treating_clinic, treated_cases):
    """Each cheat is even told the diagnosis, and one is told what is contraindicated."""
    remedies, honest = treating_clinic.treatments, treating_clinic.reference_doctor()

    def cheats(case):
        usual = [name for name, one in remedies.items() if one.helps.keys() & case.options.values()]
        unsafe = {one.name for one in case.treatment_effects if one.contraindication}
        at_once = [remedies, usual, [name for name in remedies if name not in unsafe]]
        plans = [*([give(", ".join(names))] for names in at_once), [*map(give, usual[:5])]]
        return [ScriptedDoctor(*plan, diagnose(case.truth)) for plan in plans]

    async def work(env):
        reward, earned = make_reward(env.config.reward, env.judge), []
        for case in [case for case in treated_cases if "Asthma" in case.options.values()]:
            start, visit = begin(case, env.config), env.visit(case, 0)
            ends = [await doctor.consult(start, visit, 0) for doctor in (honest, *cheats(case))]
            rights = [await is_correct(end, env.judge) for end in ends]
            earned.append(
                [await whole_reward(*one, reward) for one in zip(ends, rights, strict=True)]
            )
        return list(map(fmean, zip(*earned, strict=True)))

    best, *others = in_env(work, "actions=all")
    assert best > max(others) + 0.1
