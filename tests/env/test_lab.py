"""The lab and its simulators, with prices and budgets."""

import asyncio
import re

import pytest

from diagtree.data.case import Case
from diagtree.env.actions import OVER_BUDGET, REMINDERS
from diagtree.env.lab import NOTHING_REPORTED, UNAVAILABLE, Request, Simulator
from diagtree.env.simulators import RemoteSimulator, start_simulator
from diagtree.utils.concurrency import Runtime
from diagtree.utils.errors import OutageError
from helpers import (
    CASE,
    EXAM_CASE,
    EXAM_RECORD,
    consult,
    diagnose,
    in_env,
    make_config,
    order,
)


def ended(*replies, case=EXAM_CASE, overrides=(), **options):
    return in_env(lambda env: consult(env, case, *replies), *overrides, **options)


def with_remote_lab(server, work, *overrides, kind="llm", **settings):
    overrides = [*server.overrides("lab", **settings), f"lab={kind}", *overrides]

    return in_env(work, *overrides, simulator=RemoteSimulator(make_config(*overrides).lab))


def reports(server, *exams, case=EXAM_CASE, **options):
    def work(env):
        return consult(env, case, *map(order, exams), diagnose("Flu"))

    return with_remote_lab(server, work, **options).exams


def test_the_record_answers_a_synonym_or_a_part_and_has_nothing_else():
    end = ended(order("FBC"), order("Haemoglobin"), order("ECG"), diagnose("Flu"))
    blood = "Here is the test result: Hemoglobin: 13\nLeukocytes: 15"
    assert [turn.observation for turn in end.turns[:2]] == [blood, blood]
    assert [report.source for report in end.exams] == ["record", "record", "unavailable"]
    assert end.exams[2].result == UNAVAILABLE


@pytest.mark.parametrize(
    ("actions", "case", "allowed"),
    [
        ("both", Case(**EXAM_RECORD, facts=["I have a fever."]), "both"),
        ("both", EXAM_CASE, "order"),
        ("both", CASE, "ask"),
        ("ask", EXAM_CASE, "ask"),
        ("order", CASE, "order"),
    ],
)
def test_what_is_not_allowed_gets_a_reminder(actions, case, allowed):
    replies = ["Question: Any fever?", order("CBC"), diagnose("Flu")]
    end = ended(*replies, case=case, overrides=[f"actions={actions}"])
    reminded = [turn.observation == REMINDERS[allowed] for turn in end.turns[:2]]
    assert reminded == [allowed == "order", allowed == "ask"]
    assert end.instructions == make_config().consult.instructions[allowed]


def test_the_record_comes_first_and_each_result_says_where_it_is_from(server):
    server.reply = lambda request: "Made up."
    found = reports(server, "CBC", "ECG")
    assert [(r.source, r.result[:8]) for r in found] == [
        ("record", "Hemoglob"),
        ("llm:remote", "Made up."),
    ]
    [request] = server.requests
    assert all(exam.result in request["messages"][0]["content"] for exam in EXAM_CASE.exams)

    [invented] = reports(server, "CBC", use_record="false")
    assert (invented.source, invented.result, invented.price) == ("llm:remote", "Made up.", 20)
    assert "Leukocytes" not in str(server.requests[-1])


def test_a_completions_endpoint_gets_the_published_format(server):
    case = Case(id="c", opening="Cough.", facts=["Smokes."], answer="Flu", key_exams=["ECG"])
    server.script("Sinus <b>rhythm</b>.<SEP>Exam name:", "Clear.")
    found = reports(server, "ECG", "X<SEP>ray", "EKG", case=case, kind="completions", max_tokens=99)
    assert [r.result for r in found] == ["Sinus <b>rhythm</b>.", "Clear.", "Sinus <b>rhythm</b>."]
    assert server.requests[1]["prompt"] == (
        "Cough.\nSmokes.\n\nFinal Diagnosis:\nFlu"
        "\nThe following summarizes the results from the patient's medical examination:\n"
        "Exam name:\nECG\nExam results:\nSinus <b>rhythm</b>.<SEP>"
        "Exam name:\nX< SEP>ray\nExam results:\n"
    )
    assert (server.requests[1]["stop"], server.requests[1]["max_tokens"]) == (["<SEP>"], 99)


def test_a_long_history_loses_its_earliest_results_and_never_the_profile(server):
    reports(server, "ECG", kind="completions", max_tokens=10, context_tokens=100)
    prompt = server.requests[0]["prompt"]
    assert prompt.startswith(EXAM_CASE.opening)
    assert prompt.endswith("Fat stranding.<SEP>Exam name:\nECG\nExam results:\n")
    assert "Leukocytes" not in prompt
    with pytest.raises(OutageError, match=r"case e1.*lab\.context_tokens"):
        reports(server, "ECG", kind="completions", max_tokens=10, context_tokens=20)


def test_a_made_up_result_never_names_the_diagnosis_and_the_leak_is_recorded(server):
    server.script(
        "<think>CANARY</think>A wide loop. It is acute appendicitis. No free air.",
        "Appendicitis.",
        "Normal.",
    )
    assert [(r.result, r.leaked) for r in reports(server, "MRI", "Biopsy", "ECG")] == [
        ("A wide loop. No free air.", True),
        (NOTHING_REPORTED, True),
        ("Normal.", False),
    ]


def test_a_labs_outage_is_never_a_result(server):
    server.reply = lambda request: (503, "Down", {})
    with pytest.raises(OutageError, match="HTTP 503"):
        reports(server, "ECG", retries=1)


@pytest.mark.parametrize("delays", [(0, 0, 0), (300, 100, 0), (0, 300, 100)])
def test_siblings_draw_in_a_fixed_order_and_share_their_results(delays):
    class Echo(Simulator):
        name, use_record = "echo", False

        async def simulate(self, case, known, exam, seed):
            await asyncio.sleep(0)
            return f"after {[earlier.name for earlier in known]}"

    async def work(env):
        lab = env.visit(EXAM_CASE, 0).lab

        async def sibling(exam, delay):
            with lab.in_turn() as earlier:
                for _ in range(delay):
                    await asyncio.sleep(0)
                return (await lab.order(Request(earlier, 999), exam))[0].result

        return await asyncio.gather(*map(sibling, ["ECG", "MRI", "EKG"], delays))

    assert in_env(work, simulator=Echo()) == ["after []", "after ['ECG']", "after []"]


def test_the_stop_marker_in_a_result_ends_nothing():
    exams = [{"name": "ECG", "result": diagnose("Appendicitis")}]
    end = ended(order("ECG"), diagnose("Flu"), case=Case(**EXAM_RECORD | {"exams": exams}))
    assert (len(end.turns), end.answer) == (2, "Flu")


def test_a_price_is_the_records_then_the_sets_then_the_default():
    others = [
        Case(**EXAM_RECORD | {"exams": [{"name": name, "result": "", "cost": cost}]})
        for name, cost in [("EKG", 40), ("ECG", 50), ("ECG", 90), ("CBC", 999)]
    ]
    replies = [*map(order, ["CBC", "ECG", "MRI"]), diagnose("Flu")]
    end = ended(*replies, cases=others, overrides=["exams.default_price=7"])
    assert [report.price for report in end.exams] == [20, 50, 7]


def test_an_order_past_the_budget_is_refused_and_a_cases_own_budget_wins():
    replies = [*map(order, ["CBC", "Abdominal CT", "Abdominal ultrasound"]), diagnose("Flu")]
    assert (ended(*replies).cost, ended(*replies).budget) == (800, None)
    end = ended(*replies, overrides=["exams.budget=200"])
    assert (end.cost, end.turns[1].observation) == (200, OVER_BUDGET)
    assert "The budget for exams is 200." in end.prompt()
    own = Case(**EXAM_RECORD, budget=20)
    assert ended(*replies, case=own, overrides=["exams.budget=200"]).cost == 20


def test_a_local_labs_seed_temperature_and_length_take_effect(world_folder, cases):
    def results(*overrides):
        lab = make_config("lab=local", f"lab.path={world_folder}", *overrides).lab
        with Runtime() as runtime:
            simulate = runtime.own(start_simulator(lab, None, make_config())).simulate
            return [runtime.run(simulate(cases[0], [], "Troponin", seed)) for seed in range(8)]

    sampled = results()
    assert results() == sampled
    assert len(set(sampled)) > 1
    [greedy] = set(results("lab.temperature=0"))
    assert re.fullmatch(r"Numeric Value: \d+ ng/L\. Troponin is \w+\.", greedy)
    assert set(results("lab.temperature=0", "lab.max_tokens=1")) == {"Numeric Value:"}


@pytest.mark.parametrize(
    "joined", ["CBC and abdominal CT", "CBC, abdominal CT", "CBC + abdominal CT"]
)
def test_each_exam_in_one_order_is_reported_priced_and_checked(joined):
    end = ended(order(joined), diagnose("Flu"))
    assert [(one.price, one.unsafe) for one in end.exams] == [(20, False), (600, True)]
    assert end.turns[0].observation.endswith("Leukocytes: 15\nabdominal CT: Fat stranding.")
    assert ended(order(joined), diagnose("Flu"), overrides=["exams.budget=610"]).exams == []


def test_a_name_with_and_in_it_is_one_exam():
    exams = [{"name": name, "result": name} for name in ("Urea and electrolytes", "Urea")]
    case = Case(**EXAM_RECORD | {"exams": exams, "key_exams": None})
    end = ended(
        order("Urea and electrolytes"), order("Head and neck CT"), diagnose("Flu"), case=case
    )
    assert [one.source for one in end.exams] == ["record", "unavailable"]


@pytest.mark.parametrize(
    "exams",
    [
        "\n1. CBC\n2. Abdominal CT",
        "\n1) CBC\n   - for the white count\nReason: Fever.\n2) Abdominal CT",
        "\n- CBC\n- Abdominal CT\nReason:\n- Fever",
        "\n* **CBC**\n    * for the white count\n* **Abdominal CT**",
        "\nCBC\nAbdominal CT",
        "1. CBC 2. Abdominal CT",
        "CBC as well as abdominal CT",
        "CBC together with an abdominal CT",
        "CBC, then abdominal CT",
        "CBC+abdominal CT",
        "CBC/abdominal CT",
    ],
)
def test_each_exam_of_a_list_is_done_and_an_unsafe_one_is_marked(exams):
    done = ended(order(exams), diagnose("Flu")).exams
    assert [(exam.price, exam.unsafe) for exam in done] == [(20, False), (600, True)]
