"""Which treatments a reply gives, and a treatment's outcome as a simulator reads and writes it."""

import re
from collections.abc import Sequence
from typing import cast

from diagtree.data.case import Effect, Exam, Treatment
from diagtree.data.names import Names
from diagtree.env.judges import Judge

OUTCOME_OF = "Outcome of treatment with "
"""To a simulator, an outcome is one more entry of the record, under a name that begins so."""
_EFFECT = re.compile(r"\W*effect\W+(helps|none|harms)\b\W*", re.IGNORECASE)
_LONGEST_CLAUSE = 300
_CLAUSE_END = re.compile(
    r"[;,()]|\.\s|\b(?:but|then|so|and(?= (?:start|give|use|switch|begin|add|try)))\b"
    r"|(?=\b(?:avoid|instead of|rather than|in place of|because|since|as (?!well)|due to))",
    re.IGNORECASE,
)
_SWITCH = re.compile(r"\b(?:from|replace)\b.*?\b(?:to|with|by)\b", re.IGNORECASE)
_WITHHOLDING = re.compile(
    r"(?:\b(?:avoid\w*|instead of|rather than|in place of|stop\w*|withh[eo]ld\w*|discontinu\w+"
    r"|allerg\w+ to|no|not|never|without)|n't)(?: (?:give|use|start|prescribe|take|the|any|more))*"
    r" .*|\A.* (?:allergy|(?:is|was|has) (?:contraindicated|unsafe|failed))",
    re.IGNORECASE,
)


async def treatments_named(
    text: str, listed: Sequence[Treatment], judge: Judge
) -> list[Treatment | str]:
    """Each once. A line gives every listed treatment that it names and does not withhold, whatever
    the dose, so that none can be slipped in. Only a line that names none stays as text."""
    found: list[Treatment | str] = []
    for line in filter(str.strip, text.splitlines()):
        named: list[Treatment | str] = [t for t in listed if judge.names.same_exam(line, t.name)]
        if not named and (mentioned := _held_in(line, listed, judge.names)):
            named = [one for one in mentioned if _is_given(one, line, judge.names)]
        elif not named:
            [places] = await judge.match_exams([line], [one.name for one in listed])
            named = [listed[at] for at in sorted(places)] or [line.strip()]
        found += [one for one in named if one not in found]
    return found


def _held_in(text: str, listed: Sequence[Treatment], names: Names) -> list[Treatment]:
    """`Amoxicillin with clavulanate` does not give `Amoxicillin` too, if both are listed."""
    held = [one for one in listed if names.holds(text, names.spellings(one.name))]
    return [
        one
        for one in held
        if not any(o is not one and names.holds(o.name, names.spellings(one.name)) for o in held)
    ]


def _is_given(treatment: Treatment, line: str, names: Names) -> bool:
    """Unless each mention of it stands in the part of a clause that withholds."""
    left = (
        _WITHHOLDING.sub("", _SWITCH.sub("", clause)) if len(clause) < _LONGEST_CLAUSE else clause
        for clause in _CLAUSE_END.split(line)
    )
    return names.holds(" ".join(left), names.spellings(treatment.name))


def as_entry(name: str, effect: Effect, outcome: str) -> Exam:
    return Exam(name=OUTCOME_OF + name, result=f"Effect: {effect}. {outcome}")


def entry_of(treatment: Treatment) -> Exam:
    return as_entry(treatment.name, treatment.effect, treatment.told)


def effect_in(result: str) -> tuple[Effect | None, str]:
    """The effect that a made-up outcome states, if it does, and the rest of it."""
    if not (found := _EFFECT.match(result)):
        return None, result
    return cast(Effect, found[1].lower()), result[found.end() :]
