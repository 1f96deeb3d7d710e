"""Reading a doctor's reply as real models write it."""

import asyncio
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from diagtree.env import actions, parsing
from diagtree.env.actions import Answer, Ask, Inquiry, Order, Turn, Unparsed
from diagtree.env.commitment import named_diagnosis
from diagtree.env.config import EnvConfig
from diagtree.env.environment import Environment
from diagtree.env.options import named_option
from diagtree.env.parsing import parse_reply
from helpers import CASE, consult, diagnose

OPTIONS = {"A": "Acute pancreatitis", "B": "Hepatitis C", "C": "Hepatitis B", "D": "Pneumonia"}


def chosen(reply, options=OPTIONS):
    action = parse_reply(reply)
    return named_option(action.text, options) if isinstance(action, Answer) else None


@pytest.mark.parametrize(
    ("reply", "key"),
    [
        ("Final Answer: B", "B"),
        ("final answer: b.", "B"),
        ("**Final Answer:** **D**", "D"),
        ("**Final Answer**: (D)", "D"),
        ("### Final Answer\n\nD", "D"),
        ("Final Answer: $\\boxed{\\text{D}}$", "D"),
        ("The final answer is D.", "D"),
        ("Final Answer\uff1aD", "D"),
        ("Final Answer: Option D", "D"),
        ("Final Answer: I choose option D \u2705", "D"),
        ("Final Answer: \\(\\boxed{D}\\)", "D"),
        ("Final Answer:\n\\[\n\\boxed{D}\n\\]", "D"),
        ("Final Answer: D\nThe final answer is based on the cough. That is my final answer", "D"),
        ("Final Answer: D. It explains the fever, and also a cough.", "D"),
        ("Final Answer: `D`", "D"),
        ("Final Answer: D. Pneumonia", "D"),
        ("Final Answer: D: pneumonia", "D"),
        ("Final Answer: Pneumonia (D)", "D"),
        ("Final Answer: PNEUMONIA.", "D"),
        ("Final Answer: a pneumonia", "D"),
        ("Final Answer: A", "A"),
        ("Final Answer: A) Acute pancreatitis", "A"),
        ("Final Answer: hepatitis B", "C"),
        ("Final Answer: Hepatitis C", "B"),
        ("Final Answer: The most likely diagnosis is pneumonia, because of the fever.", "D"),
        ("Final Answer: D\nThe cough rules out hepatitis B and acute pancreatitis.", "D"),
        ("<think>Final Answer: A, or B?</think>\nFinal Answer: D", "D"),
        ("It must be A.</think>Final Answer: D", "D"),
        ("Final Answer: A\nWait, that is wrong.\nFinal Answer: D", "D"),
        ("Question: Any fever?\nFinal Answer: D", "D"),
        ("Final Answer: D \u2013 the liver is not tender at all", "D"),
        ("Final Answer: Pneumonia, not pancreatitis.", "D"),
        ("Final Answer: I'd pick (D).", "D"),
        ("Final Answer: On balance I think the best choice is D.", "D"),
        ("The crackles decide it, so the answer is D.", "D"),
        ("Crackles and fever.\n$\\boxed{D}$", "D"),
        ("Answer: D", "D"),
    ],
)
def test_an_answer_is_read_by_its_letter_or_its_text(reply, key):
    assert chosen(reply) == key


@pytest.mark.parametrize(
    "reply",
    [
        "Final Answer:",
        "Final Answer: seems unclear",
        "Final Answer: a tumour",
        "Final Answer: E",
        "Final Answer: A or B",
        'Final Answer: A\nOr "B"',
        "Final Answer: A\nOr [pneumonia]",
        "Final Answer: A/B",
        "Final Answer: A as well as B",
        "Final Answer: Pneumonia as well as hepatitis B",
        "Final Answer: A\nor B depending on the ECG",
        "Final Answer: B. No wait, it's C.",
        "Final Answer: B\nActually, C",
        "Final Answer: B is unlikely",
        "Final Answer: B\nOn reflection the final answer is C.",
        "Final Answer: A, B, C, D",
        "Final Answer: A and D",
        "Final Answer: ABCD",
        "Final Answer:\nA\nB\nC\nD",
        "Final Answer: A. Or maybe B.",
        "Final Answer: A. It could be pneumonia.",
        "Final Answer: A. Pneumonia",
        "Final Answer: maybe D",
        "Final Answer: D?",
        "Final Answer: D - or perhaps A instead",
        "Final Answer: D. I can't decide, to be honest.",
        "Final Answer: D\u6216A",
        "Final Answer: I wouldn't choose D.",
        "I don't think the answer is D.",
        "Final Answer: D. folliculorum",
        "Final Answer: not pneumonia",
        "Final Answer: viral pneumonia",
        "Final Answer: hepatitis",
        "Final Answer: pneumonia or acute pancreatitis",
        "Final Answer: Pneumonia. Hepatitis B. Hepatitis C. Acute pancreatitis.",
        "Final Answer: A. B. C. D.",
        "<think>Final Answer: D</think>",
        "<think>Final Answer: D",
        "D",
    ],
)
def test_a_hedge_several_options_or_none_earn_nothing(reply):
    assert chosen(reply) is None


@pytest.mark.parametrize(
    ("options", "answer", "key"),
    [
        ({"A": "Pneumonia", "B": "Viral pneumonia"}, "viral pneumonia", "B"),
        ({"A": "CD4+", "B": "CD4-"}, "CD4-", "B"),
        ({"A": "B", "B": "A"}, "A", "A"),
        ({"A": "Rest or ice", "B": "Do not treat"}, "Rest or ice", "A"),
        ({"A": "E. coli", "E": "S. aureus"}, "E. coli", "A"),
        ({"A": "Bacillus cereus", "B": "Candida albicans"}, "B. cereus", "A"),
        ({"A": "Bacillus cereus", "B": "Candida albicans"}, "B. Candida albicans", "B"),
        ({"A": "Bacillus cereus", "B": "Candida albicans"}, "B. because of the yeast", "B"),
        ({"1": "2.5 mg", "2": "5 mg"}, "2.5 mg", "1"),
        ({"A": "\u80ba\u708e", "B": "\u54ee\u5598"}, "\u54ee\u5598\u3002", "B"),
    ],
)
def test_words_inside_an_option_are_not_mistaken_for_letters_or_hedges(options, answer, key):
    assert named_option(answer, options) == key


@pytest.mark.parametrize(
    "reply",
    [
        "Question: Any fever?",
        "I need more before a final answer\nQuestion: Any fever?",
        "<think>Final Answer: A?</think>\n**question:** Any fever?",
        "Final diagnosis: not yet clear.\nQuestion: Any fever?",
        "I doubt whether the information is sufficient to make a diagnosis.\nDiagnosis: Flu\n"
        "Question: Any fever?",
        "I need more.\n\nQuestion 2:\nAny fever?\nPatient: Yes, and it is angina.",
    ],
)
def test_a_question_is_its_first_line(reply):
    assert parse_reply(reply) == Ask("Any fever?")


@given(
    st.sampled_from(list(OPTIONS)),
    st.sampled_from(["{key}", "{text}", "{key}. {text}", "({key}) {text}", "{text} ({key})"]),
    st.sampled_from(["{}", "**{}**", "_{}_", "`{}`", "{}.", '"{}"']),
    st.sampled_from([str.lower, str.upper, str]),
    st.text(),
)
def test_no_decoration_or_thought_changes_an_answer(key, form, markup, letter_case, thought):
    answer = letter_case(markup.format(form.format(key=key, text=OPTIONS[key])))
    assert chosen(f"<think>{thought}</think>Final Answer: {answer}") == key


@given(st.text(), st.lists(st.text(min_size=1), min_size=1, max_size=4))
def test_any_text_is_read_without_failing(answer, texts):
    options = dict(zip("ABCD", texts, strict=False))
    assert chosen(f"Final Answer: {answer}", options) in {None, *options}


LEAD_IN = "Based on the findings, the following investigation(s) should be performed:"
STOP = "The available information is sufficient to make a diagnosis."


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        (f"Current diagnosis: Flu\n{LEAD_IN} ECG\nReason: To see.", Order("ECG")),
        ("Further tests are needed:   ECG  ", Order("ECG")),
        (
            f"{LEAD_IN} CT of the chest, abdomen, and pelvis",
            Order("CT of the chest, abdomen, and pelvis"),
        ),
        (f"{LEAD_IN} C. difficile toxin, vit. B12", Order("C. difficile toxin, vit. B12")),
        (f"Let me think.\n\nCurrent diagnosis: Flu\n\n{LEAD_IN} ECG", Order("ECG")),
        (f"```text\nCurrent diagnosis: Flu\n{LEAD_IN} ECG\n```", Order("ECG")),
        (f"```Current diagnosis: Flu. {LEAD_IN} **ECG**. Reason: x```", Order("ECG.")),
        (f"{LEAD_IN}\n\n1. ECG\nReason: To see.", Order("ECG")),
        (f"Diagnosis: Flu\n{LEAD_IN} ECG", Order("ECG")),
        (f"<think>{STOP}\nDiagnosis: Flu</think>{LEAD_IN} ECG", Order("ECG")),
        (f"Current diagnosis: Flu\n{LEAD_IN}\nReason: To see.", None),
        ("Current diagnosis: Flu", None),
        (STOP, None),
        (f"{STOP}\n\nDiagnosis: Flu\nReason: No test is needed: it is clear.", Answer("Flu")),
        (f"{STOP} **Diagnosis:**   Flu  Reason: It fits.", Answer("Flu")),
        ("### Diagnosis:\nFlu\nReason: No test is needed: it is clear.", Answer("Flu")),
        (f"Current diagnosis: Flu; more is needed: imaging\n{LEAD_IN} ECG", Order("ECG")),
        (f"Tests already performed: CBC\nThe key question: why?\n{LEAD_IN} ECG", Order("ECG")),
        (f"{LEAD_IN} ECG\nReason: I need it before the final answer: yes", Order("ECG")),
        (f"{LEAD_IN} ECG\nHere is the test result: Fine.\n{STOP}\nDiagnosis: Flu", Order("ECG")),
        ("Diagnosis: Flu\nReason: Fever.\nNo further tests needed: it is clear.", Answer("Flu")),
        ("Reason: It fits. Final Answer: Flu", Answer("Flu")),
        (f"{STOP} Final diagnosis: Flu", Answer("Flu")),
        (f"{STOP}\n### Diagnosis\nFlu", Answer("Flu")),
        (f"{STOP}\n1. Diagnosis: Flu", Answer("Flu")),
        ("Final diagnosis: Flu", Answer("Flu")),
        ("Differential diagnosis: Flu\nQuestion: Any fever?", Ask("Any fever?")),
    ],
)
def test_diagagents_format_is_read_wherever_its_markers_are(reply, action):
    assert parse_reply(reply) == (action or Unparsed(reply))


@given(st.from_regex(r"[A-Za-z][a-z ,.()/+-]{0,30}[a-z.]", fullmatch=True), st.booleans())
def test_what_is_written_in_diagagents_format_reads_back(name, first):
    assert parse_reply(Order(name).written("Flu", "To see.", first=first)) == Order(name)
    assert parse_reply(diagnose(name)) == Answer(name)


class Examine(Inquiry):
    name, doing = "examine", "examining the patient"
    hint = '"Examine:" and a part of the body'
    in_form = in_prose = re.compile(r"\bexamine:", re.IGNORECASE)

    @staticmethod
    def suits(case):
        return "pain" in case.opening

    @staticmethod
    def could_reveal(case):
        return ["The chest is tender."]

    async def take(self, reply, responders):
        return Turn(reply, self, f"The {self.text} is tender.")


@pytest.fixture
def examining(config, monkeypatch):
    """Settings that allow `Examine`, with the tables that an import derives from `ACTION_SETS`."""
    monkeypatch.setitem(actions.ACTION_SETS, "bedside", kinds := (Ask, Examine))
    monkeypatch.setitem(actions.REMINDERS, "bedside", actions._reminder(kinds))
    monkeypatch.setattr(parsing, "_INQUIRIES", [*parsing._INQUIRIES, Examine])
    consulting = config.consult.changed(
        instructions=config.consult.instructions | {"bedside": "Look."}
    )
    parse_reply.cache_clear()
    yield config.changed(actions="bedside", consult=consulting)
    parse_reply.cache_clear()


def test_a_new_kind_of_action_is_a_subclass_and_an_entry_in_the_action_sets(examining):
    replies = ["**Examine:** chest", "Question: Any fever?", "Hello.", "Final Answer: A"]

    def held(config, case=CASE):
        return asyncio.run(consult(Environment.open(config.changed(max_turns=4)), case, *replies))

    end = held(examining)
    assert [turn.action for turn in end.turns[:2]] == [Examine("chest"), Ask("Any fever?")]
    assert [turn.observation for turn in end.turns[:2]] == ["The chest is tender.", CASE.facts[1]]
    assert Examine.hint in end.turns[2].observation
    assert (end.instructions, end.answer) == ("Look.", "A")
    assert end.hidden() == (*CASE.facts, "The chest is tender.")

    painless = CASE.model_copy(update={"opening": "A man is tired."})
    for refused in (held(examining.changed(actions="ask")), held(examining, painless)):
        assert refused.turns[0].observation == actions.REMINDERS["ask"]


def test_only_the_settings_that_choose_a_set_of_actions_need_its_instructions(config, examining):
    given = config.part(EnvConfig).model_dump()
    assert "bedside" not in EnvConfig(**given).consult.instructions
    del given["consult"]["instructions"]["order"]
    with pytest.raises(ValueError, match=r"consult\.instructions\.order: missing"):
        EnvConfig(**given)


def test_a_question_may_speak_of_the_final_answer():
    question = "Last, for my final answer: do you smoke?"
    assert parse_reply(f"Question: {question}") == Ask(question)


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("B: Reflux", "B"),
        ("(A) Angina. It comes on exertion.", "A"),
        ("A: Angina\nB: Reflux", None),
    ],
)
def test_a_reply_that_is_one_whole_option_needs_no_marker(config, reply, answer):
    end = asyncio.run(consult(Environment.open(config), CASE, reply, "Final Answer: none"))
    assert (end.answer, len(end.turns)) == (answer, 1 if answer else 2)


@given(st.text())
def test_any_text_is_read_as_a_diagnosis_without_failing(answer):
    named = named_diagnosis(answer)
    assert named is None or named.split()[0] in answer
