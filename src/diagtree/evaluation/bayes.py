"""The Bayesian doctor, who knows the clinic's probabilities and asks by information gain."""

from collections.abc import Mapping
from dataclasses import replace
from math import log

from diagtree.cases.clinic import Clinic, question_about, statement
from diagtree.consult.consultation import Consultation, Ending, Turn
from diagtree.consult.replies import ANSWER_MARKER, QUESTION_MARKER

CERTAIN = 0.99


def _entropy(chance: float) -> float:
    return -chance * log(chance) - (1 - chance) * log(1 - chance)


def information_gain(clinic: Clinic, belief: Mapping[str, float], symptom: str) -> float:
    """The mutual information, in nats, between the condition and one symptom."""
    chances = {condition: clinic.likelihood(condition, symptom) for condition in belief}
    overall = sum(belief[condition] * chances[condition] for condition in belief)
    return _entropy(overall) - sum(belief[c] * _entropy(chances[c]) for c in belief)


def bayesian_consultation(
    clinic: Clinic, state: Consultation, *, all_facts: bool = False
) -> Consultation:
    """Asks the most informative question until it is certain or has only the answer's turn left.

    It reads each response from the case, as the facts patient does. Being greedy, it is a strong
    reference and not an upper bound.
    """
    case = state.case
    truth = clinic.findings(case)
    known = dict(truth) if all_facts else {}
    if all_facts:
        state = replace(state, shown_facts=case.facts)
    while True:
        belief = clinic.posterior(case, known)
        unasked = [symptom for symptom in truth if symptom not in known]
        if (
            not unasked
            or max(belief.values()) >= CERTAIN
            or len(state.turns) + 1 >= state.max_turns
        ):
            break
        symptom = max(unasked, key=lambda name: information_gain(clinic, belief, name))
        known[symptom] = truth[symptom]
        words = clinic.symptoms[symptom]
        question = f"{QUESTION_MARKER} {question_about(words)}"
        state = state.add(Turn(question, statement(words, truth[symptom])))
    key = max(case.options, key=lambda key: belief[case.options[key]])
    return state.end(f"{ANSWER_MARKER} {case.options[key]}", Ending.ANSWERED, key)
