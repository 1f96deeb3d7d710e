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
_WITHHELD = re.compile(
    r"\b(?:avoid\w*|instead of|rather than|in place of|not?|never|without|stop\w*|withh[eo]ld\w*"
    r"|discontinu\w+|because|since|given)\b(?:(?!\b(?:give|start|use|but|then)\b)[^;.])*",
    re.IGNORECASE,
)


async def treatments_named(
    text: str, listed: Sequence[Treatment], judge: Judge
) -> list[Treatment | str]:
    """Each once. A line gives every listed treatment whose name is in it, whatever the dose, so
    that none can be slipped in beside another. A line that names none of them stays as text."""
    found: list[Treatment | str] = []
    for line in filter(str.strip, text.splitlines()):
        exact = [one for one in listed if judge.names.same_exam(line, one.name)]
        given = _WITHHELD.sub("", line).strip(" ,;.(")
        if not (named := exact or _held_in(given, listed, judge.names)) and given:
            [places] = await judge.match_exams([given], [one.name for one in listed])
            named = [listed[at] for at in sorted(places)]
        items: Sequence[Treatment | str] = [*named] or [line.strip()]
        found += [one for one in items if one not in found]
    return found or [text]


def _held_in(text: str, listed: Sequence[Treatment], names: Names) -> list[Treatment]:
    """`Amoxicillin with clavulanate` does not give `Amoxicillin` too, if both are listed."""
    held = [one for one in listed if names.holds(text, names.spellings(one.name))]
    return [
        one
        for one in held
        if not any(o is not one and names.holds(o.name, names.spellings(one.name)) for o in held)
    ]


def as_entry(name: str, effect: Effect, outcome: str) -> Exam:
    return Exam(name=OUTCOME_OF + name, result=f"Effect: {effect}. {outcome}")


def entry_of(treatment: Treatment) -> Exam:
    return as_entry(treatment.name, treatment.effect, treatment.told)


def effect_in(result: str) -> tuple[Effect | None, str]:
    """The effect that a made-up outcome states, if it does, and the rest of it."""
    if not (found := _EFFECT.match(result)):
        return None, result
    return cast(Effect, found[1].lower()), result[found.end() :]
