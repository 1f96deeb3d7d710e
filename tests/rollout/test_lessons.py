"""What is taught at each state, and the belief in an answer that is given by its letter."""

import asyncio
import math

import pytest

from diagtree.data.case import Case
from diagtree.env.actions import Ask, Turn
from diagtree.env.codec import ChatCodec
from diagtree.env.consultation import Consultation
from diagtree.env.doctors import State
from diagtree.env.patients import CANNOT_ANSWER
from diagtree.rl.tree import Node, Tree
from diagtree.rollout.lessons import Tutor, gains_of_stopping
from diagtree.rollout.value import RightAnswer, ValueEstimator
from diagtree.toy.tiny import train_tokenizer
from helpers import make_config

CASE = Case(
    id="c",
    opening="I am 9.\nI have chills.",
    question="What is it?",
    options={"A": "Flu", "B": "Measles"},
    answer="B",
    facts=["I have a rash.", "I have a cough.", "Been abroad? Yes, to Peru."],
)
TOKENIZER = train_tokenizer(["Bytes are enough."], 300)
CODEC = ChatCodec(TOKENIZER)
START = Consultation(CASE, "Consult.", 3)


def taught(*overrides, price=0.0, answering=(1.0, 2.0, 2.0)):
    """By state of a chain that finds the rash and then nothing: (given, taught) -> weight."""
    states, nodes = [START], [Node(answering=answering[0])]
    for question, response, worth in [
        ("Do you have a rash?", CASE.facts[0], answering[1]),
        ("Do you have gout?", CANNOT_ANSWER, answering[2]),
    ]:
        states.append(states[-1].add(Turn(question, Ask(question), response)))
        nodes[-1].children.append(node := Node(reward=-price, answering=worth))
        nodes.append(node)
    nodes[-1].children.append(Node(terminal=True))
    at = {node: State(state, ()) for node, state in zip(nodes, states, strict=True)}
    tutor = Tutor(CODEC, make_config(*overrides).loss, 1024)
    tutor.add_lessons(Tree("c", nodes[0]), at, RightAnswer.of(START, CODEC), 0)
    text = TOKENIZER.decode
    return [
        {
            (text(one.tokens[: one.given]), text(one.tokens[one.given :])): one.weight
            * (-1) ** one.avoid
            for one in own
        }
        for own in (node.lessons for node in nodes)
    ]


def test_the_answer_is_taught_everywhere_but_to_give_it_only_on_the_last_turn():
    early = {("Final Answer:", " Measles"): 0.5}
    assert taught("loss.answer=0.5") == [early, early, {("", "Final Answer: Measles"): 0.5}]


def test_hindsight_teaches_the_questions_for_the_facts_that_are_still_untold():
    first, second, last = taught("loss.hindsight=6")
    assert first == {
        ("", f"Question 1: {question}"): 2
        for question in ["Do you have a rash?", "Do you have a cough?", "Been abroad?"]
    }
    assert second == {
        ("", "Question 2: Do you have a cough?"): 3,
        ("", "Question 2: Been abroad?"): 3,
    }
    assert last == {}
    assert [*taught("loss.hindsight=6", "loss.hindsight_facts=1")[0].values()] == [6]


def test_a_question_that_the_opening_or_a_turn_has_answered_is_to_be_avoided():
    first, second, last = taught("loss.repeat=3")
    assert first == {("Question 1:", " Do you have chills?"): -3}
    assert second == {("Question 2:", f" Do you have {it}?"): -3 for it in ("chills", "a rash")}
    assert last == {}


def test_stopping_is_taught_only_at_a_price_and_where_going_on_did_not_repay_it():
    assert taught("loss.stop=2") == [{}, {}, {}]
    first, second, _ = taught("loss.stop=2", price=0.25)
    assert (first, second) == ({("", "Question 1:"): 1.0}, {("", "Final Answer:"): 0.5})
    _, second, _ = taught("loss.stop=2", "loss.hindsight=1", price=0.25)
    assert ("Question 2:", " Been abroad?") in second


def test_where_the_doctor_answered_its_doubt_says_whether_it_should_have_gone_on():
    for doubt, gain in [(1.0, 0.25), (3.0, -0.25)]:
        answer = Node(terminal=True, reward=3.0)
        answered = Node(reward=-0.5, answering=2.0, doubt=doubt, children=[answer])
        root = Node(answering=1.0, children=[answered])
        assert gains_of_stopping(Tree("c", root)) == {root: -0.5, answered: gain}


def test_the_choice_to_stop_gets_no_advantage_where_it_is_taught():
    def advantages(price):
        reply = Node(reply_tokens=(1, 2, 3), reward=-price, advantage=2.0)
        tree = Tree("c", Node(children=[reply]))
        states = dict.fromkeys(tree.nodes(), State(START, ()))
        tutor = Tutor(CODEC, make_config("loss.stop=1").loss, 1024)
        tutor.add_lessons(tree, states, RightAnswer.of(START, CODEC), 0)
        return reply.advantage_of_each_token()

    assert (advantages(0), advantages(0.1)) == ((2, 2, 2), (0, 2, 2))


def forms_of(case):
    answer = RightAnswer.of(Consultation(case, "", 2), CODEC)
    return [TOKENIZER.decode(form) for form in answer.forms]


def test_an_answer_may_be_its_letter_which_must_end_if_it_could_begin_another_option():
    assert forms_of(CASE) == [" Measles", " B"]
    rival = CASE.model_copy(update={"options": {"A": "B12 deficiency", "B": "Measles"}})
    assert forms_of(rival) == [" Measles", " B<|end|>", " B.", " B:", " B)"]
    assert forms_of(Case(id="c", opening="Hot.", answer="Measles")) == [" Measles"]


class Answering:
    def __init__(self, chances):
        self.chances = chances

    async def logprob(self, context, following):
        return math.log(self.chances[TOKENIZER.decode(following)])


@pytest.mark.parametrize(
    ("by_text", "by_letter", "belief", "first"),
    [(1e-9, 0.8, 0.8, " B"), (0.6, 1e-9, 0.6, " Measles"), (0.2, 0.3, 0.5, " B")],
)
def test_the_belief_counts_each_way_in_which_the_policy_answers(by_text, by_letter, belief, first):
    config, node = make_config("algorithm=atpo_plus"), Node()
    value = ValueEstimator(config, None, Answering({" Measles": by_text, " B": by_letter}))
    answer = asyncio.run(value.as_written(RightAnswer.of(START, CODEC), ()))
    asyncio.run(value.estimate(node, (), answer, (3.0, -1.0)))
    assert node.log_belief == pytest.approx(math.log(belief))
    assert node.value == pytest.approx(3 * belief - (1 - belief))
    assert TOKENIZER.decode(answer.forms[0]) == first
