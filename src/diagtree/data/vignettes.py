"""Making a plain vignette into an opening and facts."""

from collections.abc import Sequence

from diagtree.data.case import Case
from diagtree.data.limits import check_limits
from diagtree.data.names import built_in_names
from diagtree.data.sentences import split_sentences
from diagtree.utils.errors import InputError
from diagtree.utils.terminal import notify
from diagtree.utils.text import fold

_QUESTION_MARKS = ("?", "\uff1f", "\u061f", ":", "\uff1a")  # `The diagnosis is:` asks too


def story_of(case: Case) -> tuple[list[str], str]:
    """The vignette's sentences, and the case's question: its own, or else the vignette's last."""
    sentences = split_sentences(case.vignette or case.opening)
    asks = len(sentences) > 1 and sentences[-1].endswith(_QUESTION_MARKS)
    if asks and fold(case.question) in ("", fold(sentences[-1])):
        return sentences[:-1], case.question or sentences[-1]
    return sentences, case.question


def atomized(case: Case, opening: str, facts: Sequence[str], atomized_by: str = "") -> Case:
    """A case that has an opening besides its vignette keeps it."""
    opening = case.opening if case.vignette else opening
    told = {fold(sentence) for sentence in (opening, *split_sentences(opening))}
    changed = case.model_copy(
        update={
            "opening": opening,
            "question": story_of(case)[1],
            "facts": tuple(fact for fact in facts if fold(fact) not in told),
            "vignette": "",
            "atomized_by": atomized_by,
        }
    )
    try:
        check_limits(changed)
    except ValueError as error:
        raise InputError(f"{case.where()}: {error}") from None
    if any(changed.is_given_away_by(fact, built_in_names()) for fact in changed.facts):
        notify(f"{case.where()}: a fact names its diagnosis")
    return changed


def by_sentence(case: Case) -> Case:
    """The first sentence is the opening. A case that has facts stays as it is."""
    sentences = [] if case.facts else story_of(case)[0]
    if not sentences:
        return case
    return atomized(case, sentences[0], sentences if case.vignette else sentences[1:])
