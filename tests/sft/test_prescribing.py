"""What the teachers and the record teach of treating and ranking, and the world model's part."""

import asyncio
from dataclasses import replace

import pytest

from diagtree.data.case import Case
from diagtree.env.actions import Treat
from diagtree.env.codec import ChatCodec, WorldCodec
from diagtree.env.doctors import State
from diagtree.env.lab import Simulator
from diagtree.env.parsing import parse_reply
from diagtree.env.treatments import OUTCOME_OF, entry_of
from diagtree.eval.fidelity import score_fidelity
from diagtree.rl.belief_gain import credit_belief_gain
from diagtree.rl.tree import Node, Tree
from diagtree.rollout.lessons import Tutor
from diagtree.rollout.value import RightAnswer
from diagtree.sft.dialogues import Dialogue, as_chain
from diagtree.sft.teachers import teach
from diagtree.sft.world_model import as_texts, pieces_of
from diagtree.toy.tiny import train_tokenizer
from helpers import TREATED_CASE, TREATED_RECORD, consult, in_env, make_config, paths, tokens_of


def taught(cases, *overrides):
    config = make_config("sft.dialogues=300", "sft.notes=20", *overrides)
    return [[m["content"] for m in one.messages] for one in asyncio.run(teach(cases, config))]


def test_the_teacher_checks_before_it_treats_and_changes_course(treated_cases):
    dialogues = taught(treated_cases, "actions=all")
    checks = {"Amoxicillin": "penicillin", "Ibuprofen": "ulcer", "Oseltamivir": "Creatinine"}
    checked, second_tries = set(), 0
    for texts in dialogues:
        assert len(texts) <= 2 + 2 * 6 - 1
        assert not any("serious reaction" in text for text in texts)
        actions = [parse_reply(reply, treating=True) for reply in texts[2::2]]
        given = [at for at, action in enumerate(actions) if isinstance(action, Treat)]
        second_tries += len(given) > 1
        for at in given:
            if check := checks.get(actions[at].text):
                assert any(check in action.text for action in actions[:at])
                checked.add(check)
    assert (checked, second_tries > 10) == (set(checks.values()), True)


@pytest.mark.parametrize("teacher", ["scripted", "informed"])
def test_every_dialogue_ends_on_three_conditions_with_their_probabilities(cases, teacher):
    dialogues = taught(cases, "actions=ask", "answer=differential", f"teacher={teacher}")
    assert [texts[-1].count("%)") for texts in dialogues] == [3] * 320


def test_each_treatment_is_a_branch_of_the_record_with_the_results_that_it_changes():
    tokenizer = train_tokenizer(pieces_of([TREATED_CASE]), 600)
    tokenizer.add_tokens(["<SEP>"])
    [tree] = as_texts([TREATED_CASE], WorldCodec(tokenizer), 1024, 0).chains
    texts = [tokenizer.decode(tokens_of(path)) for path in paths(tree)]
    assert [text.count(OUTCOME_OF) for text in texts] == [1, 1, 1]
    assert all("CRP\nExam results:\nHigh." in text for text in texts)
    assert texts[2].endswith("The cough clears.<SEP>Exam name:\nCRP\nExam results:\nNormal.<SEP>")


def test_fidelity_scores_each_effect_by_itself():
    class Hopeful(Simulator):
        name, use_record = "hopeful", False

        async def simulate(self, case, known, exam, seed):
            treated = known and known[-1] == entry_of(case.treatment_effects[2])
            return "Normal." if treated else "Effect: helps. Well."

    def scored(case):
        config = make_config().fidelity
        return in_env(lambda env: score_fidelity(Hopeful(), [case], [case], env.judge, config, 0))

    for case in (TREATED_CASE, TREATED_CASE.model_copy(update={"exams": ()})):
        ours, blind = (scored(case).metrics[line] for line in ("world_model", "baseline"))
        recalls = [ours[f"outcome_recall_{effect}"] for effect in ("helps", "none", "harms")]
        assert (ours["outcome_accuracy"], recalls) == (pytest.approx(1 / 3), [1, 0, 0])
        assert (ours["later_similarity"], blind["outcome_accuracy"]) == (5, 1)


def lessons(*replies, case=TREATED_CASE, max_turns=6):
    """What is taught of treating after these replies: each text, and whether to avoid it."""
    config = make_config("actions=all", f"max_turns={max_turns}", "loss.answer=0")
    codec = ChatCodec(train_tokenizer(["Treatment: Doxycycline"], 600))
    tutor = Tutor.if_needed(codec, config.loss, 10**4, [TREATED_CASE, case])
    ended = in_env(lambda env: consult(env, case, *replies, "Final Answer: A"), "actions=all")
    state = replace(ended.earlier(len(replies)), max_turns=max_turns)
    tree = Tree("", Node())
    tutor.add_lessons(tree, {tree.root: State(state, ())}, RightAnswer.of(state, codec), 0)
    return {codec.decode_reply(one.tokens[one.given :]): one.avoid for one in tree.root.lessons}


def test_the_record_teaches_what_helps_and_against_what_harms_or_was_tried():
    assert lessons() == {" Amoxicillin": True, " Doxycycline": False}
    assert lessons("Treatment: Salbutamol")[" Salbutamol"]
    assert lessons("Treatment: Doxycycline") == {}
    assert lessons(max_turns=2)["Treatment: Doxycycline"] is False


def test_a_treatment_that_would_help_only_by_luck_has_its_check_taught_first():
    lucky = {
        "facts": ["I do not have an allergy to penicillin."],
        "treatment_effects": [{"name": "Amoxicillin", "effect": "helps"}],
    }
    case, question = Case(**TREATED_RECORD | lucky), "Do you have an allergy to penicillin?"
    assert lessons(case=case) == {f"Question 1: {question}": False}
    assert lessons(f"Question: {question}", case=case) == {" Amoxicillin": False}
    assert lessons(case=case, max_turns=2) == {}


def test_a_treatment_gets_no_credit_for_the_belief_that_it_brings():
    replies = [
        Node(log_belief=belief, advantage=0.0, treats=treats)
        for belief, treats in [(-1.0, False), (-2.0, False), (0.0, True)]
    ]
    credit_belief_gain([Tree("", Node(log_belief=-3.0, children=replies))], 1.0)
    assert [reply.advantage for reply in replies] == [1, -1, 0]


def test_caution_puts_severe_conditions_in_the_teachers_lists(cases):
    marked = [case.model_copy(update={"severe_conditions": ("Pneumonia",)}) for case in cases]
    settings = "actions=ask", "answer=differential", "teacher=informed"
    careless, careful = (
        sum("Pneumonia" in texts[-1] for texts in taught(marked, *settings, weight))
        for weight in ("reward.severe_miss=0", "reward.severe_miss=3")
    )
    assert careful > careless


def test_only_the_first_name_of_a_list_has_the_answers_weight():
    codec = ChatCodec(train_tokenizer(["Final Answer: Gout"], 600))
    afterwords = []
    for answer in ("Final Answer: Gout", "Final Answer: Gout (90%); Sprain (5%)"):
        texts = zip(["system", "user", "assistant"], ["Go.", "Ill.", answer], strict=True)
        dialogue = Dialogue("", [{"role": role, "content": text} for role, text in texts])
        last = as_chain(dialogue, codec, 1024).nodes()[-1]
        afterwords.append(last.reply_tokens[len(last.reply_tokens) - last.afterword :])
    assert afterwords[0] == ()
    assert codec.decode_reply(afterwords[1]) == " (90%); Sprain (5%)"
