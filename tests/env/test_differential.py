"""A ranked answer: how it is read, and that only honest probabilities pay."""

from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from diagtree.data.case import Case
from diagtree.env import differential
from diagtree.env.actions import Ask
from diagtree.env.consultation import Ending
from diagtree.env.differential import Candidate, best_list
from diagtree.env.environment import begin
from diagtree.env.ranking import score_ranking
from helpers import TREATED_CASE, TREATED_RECORD, consult, in_env, make_config, total_reward

RANKED = "actions=ask", "answer=differential"
FREE = Case(id="f", opening="A cough.", answer="Pneumonia", facts=["I have a fever."])
NAMES = list(TREATED_CASE.options.values())


def read(reply, case=TREATED_CASE):
    end = in_env(lambda env: consult(env, case, reply), *RANKED)
    return [(case.options.get(name, name), round(p, 3)) for name, p in end.differential]


@pytest.mark.parametrize("case", [TREATED_CASE, FREE], ids=["options", "free"])
@pytest.mark.parametrize(
    "reply",
    [
        "Final Answer: Pneumonia (70%); Asthma (20%)",
        "Final Answer: Asthma (20%), Pneumonia (70%).",
        "Final Answer: Pneumonia 70%, Asthma 20%",
        "Final Answer: Pneumonia: 0.7; Asthma: 0.2",
        "Final Answer: 1. Pneumonia (70%) 2. Asthma (20%)",
        "Final Answer: 70% Pneumonia, 20% Asthma",
        "Final Answer: Pneumonia (p = 0.70) and Asthma (p = 0.20)",
        "Final Answer: Pneumonia (70% likely); Asthma (~20 %)",
        'Final Answer: {"Pneumonia": 0.7, "Asthma": 0.2}',
        "**Final Answer:**\n\n1. **Pneumonia** - 70%\n2. **Asthma** \u2013 20%\n\nGet well soon.",
        "Final Answer:\n* Pneumonia (70%), as the saturation is 92%\n* Asthma (20%)",
        "Final Answer:\n1. Pneumonia (70%)\n   - Saturation: 92%\n2. Asthma (20%)",
        "Diagnosis:\n1. Pneumonia (70%). Reason: a fever.\n2. Asthma (20%)\nReason: rare: 5%.",
        "Final Answer:\n| Condition | Chance |\n|---|---|\n| Pneumonia | 70% |\n| Asthma | 20% |",
        "Differential diagnosis:\n- Pneumonia: 70%\n- Asthma: 20%",
        "<think>Influenza (99%)?</think>Pneumonia (70%); Asthma (20%)",
        "Final Answer:\n| Rank | Condition | % |\n| 1 | Pneumonia | 70% |\n| 2 | Asthma | 20% |",
        "Final Answer:\n1. Pneumonia\n   Probability: 70%\n2. Asthma\n   Probability: 20%",
        "Final Answer:\n1. Pneumonia (70%)\nHe has a fever.\n- SpO2 88%\n2. Asthma (20%)",
        "Final Answer: Pneumonia (60-80%); Asthma (approximately 20%)",
        "Final Answer: Pneumonia (>70%). Asthma (\u224820%).",
        "Final Answer: Pneumonia (70%) - fever, and a cough; Asthma (20%) - wheeze",
        "Final Answer: Pneumonia (40%); Asthma (20%); pneumonia (30%)",
        "Final Answer: Pneumonia (70%); Asthma (20%); Influenza or Lung cancer (10%)",
    ],
)
def test_a_list_is_read_however_it_is_written(reply, case):
    assert read(reply, case) == [("Pneumonia", 0.7), ("Asthma", 0.2)]


@pytest.mark.parametrize(
    ("reply", "listed"),
    [
        ("Final Answer: A (60%); B: Asthma (40%)", [("Pneumonia", 0.6), ("Asthma", 0.4)]),
        ("Final Answer: Asthma", [("Asthma", 1)]),
        ("Final Answer: B, because of the wheeze, and the night cough.", [("Asthma", 1)]),
        ("Final Answer:\n1. Asthma\n2. Pneumonia", [("Asthma", 0.5), ("Pneumonia", 0.5)]),
        ("Final Answer: Asthma, Pneumonia", [("Asthma", 0.5), ("Pneumonia", 0.5)]),
        ("Final Answer: Asthma (100%); Pneumonia (100%)", [("Asthma", 0.5), ("Pneumonia", 0.5)]),
        ("Final Answer: Gout (90%); Asthma (10%)", [("Asthma", 0.1)]),
        ("Final Answer: Gout (90%)", []),
        ("Final Answer: Asthma\nConfidence: 70%", [("Asthma", 0.7)]),
        ("Final Answer: Asthma.\nAbout 80% of such patients recover.", [("Asthma", 1)]),
    ],
)
def test_missing_and_excess_probabilities_and_names_that_are_no_option(reply, listed):
    assert read(reply) == listed


@pytest.mark.parametrize(
    "reply",
    [
        "His SpO2 is 88%. Do you smoke?",
        "Differential diagnosis: pneumonia, asthma\nDo you smoke?",
        "The saturation is 88%, and the ejection fraction is 40%.",
        "-" * 50_000,
    ],
    ids=range(4),
)
def test_a_percentage_in_prose_does_not_end_the_consultation(reply):
    end = in_env(lambda env: consult(env, FREE, reply, "Final Answer: Pneumonia"), *RANKED)
    assert (len(end.turns), end.answer) == (2, "Pneumonia")


def test_a_list_of_rivals_does_not_replace_the_answer():
    reply = "Final Answer: Pneumonia\n\nDifferential diagnosis:\n- Asthma (20%)\n- Influenza (10%)"
    assert read(reply) in ([], [("Pneumonia", 1)])


def test_a_question_beside_a_list_goes_on_and_one_name_still_refuses_a_list():
    reply = "Differential: Pneumonia (70%); Asthma (20%)\nQuestion: Do you have a fever?"
    end = in_env(lambda env: consult(env, FREE, reply, "Final Answer: Asthma"), *RANKED)
    assert isinstance(end.turns[0].action, Ask)
    assert end.instructions.endswith(differential.INSTRUCTION)
    plain = in_env(lambda env: consult(env, TREATED_CASE, claiming(70, 20)))
    assert (plain.ended, plain.differential) == (Ending.INVALID_ANSWER, ())


@given(st.lists(st.floats(0.001, 1), min_size=4, max_size=4), st.sampled_from(["ask", "both"]))
def test_what_is_written_is_read_back_to_within_its_rounding(weights, actions):
    names = ["HIV (initial infection)", "Type 2 diabetes", "NSTEMI / STEMI", "Gout, acute"]
    case = Case(**TREATED_RECORD | {"options": dict(zip("ABCD", names, strict=True))} | _BARE)
    belief = {name: weight / sum(weights) for name, weight in zip(names, weights, strict=True)}
    start = begin(case, make_config(f"actions={actions}", "answer=differential"))
    found = dict(start.conclude(start.write_belief(belief)).differential)
    written = {case.options[key]: chance for key, chance in found.items()}
    assert written == pytest.approx(dict(best_list(belief)), abs=0.08)


_BARE = {"true_differential": [], "severe_conditions": []}


@given(st.text("Aa 1.%();,:-\n0|*", max_size=60))
def test_any_text_gives_probabilities_that_sum_to_at_most_one(text):
    listed = begin(FREE, make_config(*RANKED)).conclude(f"Final Answer: {text}").differential
    chances = [chance for _, chance in listed]
    assert chances[:1] == sorted(chances)[-1:]
    assert 0 <= sum(chances) <= 1 + 1e-6


def expected(belief, lists, *overrides):
    """What each list earns on average, where the truth is drawn from the belief."""

    async def work(env):
        cases = [Case(**TREATED_RECORD | {"answer": key}) for key in "ABCD"]
        return [
            sum([p * await total_reward(env, c, one) for p, c in zip(belief, cases, strict=True)])
            for one in lists
        ]

    return in_env(work, *RANKED, *overrides)


def claiming(*percents):
    pairs = zip(NAMES, percents, strict=False)
    return "Final Answer: " + "; ".join(f"{name} ({p}%)" for name, p in pairs if p)


@pytest.mark.parametrize("reward", ["reward=atpo", "reward=diaggym"])
@pytest.mark.parametrize("severity", [0, 3])
def test_listing_everything_and_always_claiming_certainty_earn_less_than_honesty(reward, severity):
    cheats = [
        claiming(25, 25, 25, 25),
        claiming(100, 100, 100, 100),
        f"Final Answer: {'; '.join(NAMES)}",
        claiming(100),
        "Final Answer: Pneumonia",
        claiming(1, 1, 1),
    ]
    lists, settings = [claiming(60, 30, 10), *cheats], [reward, f"reward.severe_miss={severity}"]
    honest, *others = expected([0.6, 0.3, 0.1, 0], lists, *settings)
    assert honest > max(others) + 0.02


@pytest.mark.parametrize("severity", [0, 3])
def test_no_other_probabilities_earn_more_even_where_one_condition_is_severe(severity):
    grid = [one for one in product(range(10, 90, 10), repeat=3) if sum(one) <= 100]
    lists = [claiming(*one) for one in grid]
    earned = expected([0.2, 0.5, 0.3, 0], lists, f"reward.severe_miss={severity}")
    assert grid[earned.index(max(earned))] == (20, 50, 30)


def test_weighing_severity_makes_room_in_the_top_three_for_a_severe_condition():
    belief, lists = [0.55, 0.3, 0.1, 0.05], [claiming(55, 30, 10), claiming(55, 30, 0, 5)]
    likelier, severe = expected(belief, lists)
    assert likelier > severe
    weighed = expected(belief, lists, "reward.severe_miss=3")
    assert weighed == pytest.approx([likelier - 3 * 0.05, severe])


def test_a_severe_condition_can_have_its_place_without_being_overstated():
    honest = "Final Answer: Pneumonia (40%); Asthma (30%); Lung cancer (10%); Influenza (20%)"
    bluff = "Final Answer: Pneumonia (40%); Asthma (30%); Lung cancer (15%); Influenza (15%)"
    lists = [honest, bluff, claiming(40, 30, 20, 10)]
    best, *others = expected([0.4, 0.3, 0.2, 0.1], lists, "reward.severe_miss=1")
    assert best > max(others)


def test_a_guess_gains_nothing_from_being_spread_over_its_synonyms():
    async def brier(env, reply):
        return (await score_ranking(await consult(env, FREE, reply), env.judge)).brier

    spread = "Final Answer: Pneumonia (50%); Acute pneumonia (50%)"
    assert in_env(lambda env: brier(env, spread), *RANKED) == pytest.approx(0.5)


def test_the_written_probabilities_never_sum_past_one():
    listed = [Candidate("A", 0.99), Candidate("B", 0.006), Candidate("C", 0.004)]
    assert differential.written(listed) == "A (98%); B (1%); C (1%)"
