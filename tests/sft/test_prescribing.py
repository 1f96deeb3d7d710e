"""What the teachers show of treating and ranking, and what the world model is given."""

import asyncio

import pytest

from diagtree.env.actions import Treat
from diagtree.env.codec import WorldCodec
from diagtree.env.lab import Simulator
from diagtree.env.parsing import parse_reply
from diagtree.env.treatments import OUTCOME_OF, entry_of
from diagtree.eval.fidelity import score_fidelity
from diagtree.sft.teachers import teach
from diagtree.sft.world_model import as_texts, pieces_of
from diagtree.toy.tiny import train_tokenizer
from helpers import TREATED_CASE, in_env, make_config, paths, tokens_of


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
