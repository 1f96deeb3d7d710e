"""The format of Dxy and MZ-10: volunteered symptoms, hidden symptoms and a diagnosis."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict

from diagtree.data.answers import option_keys
from diagtree.data.case import Draft, Identifier, Text
from diagtree.data.limits import MAX_ITEMS
from diagtree.utils.errors import InputError
from diagtree.utils.text import fold

QUESTION = "What is the diagnosis?"
NOTHING_VOLUNTEERED = "I have come to see the doctor."
ID_PREFIX = "symptoms-"
_STATEMENTS = {"1": "I have {}.", "0": "I do not have {}.", "2": "I am not sure that I have {}."}

Finding = Annotated[Literal["0", "1", "2"], BeforeValidator(lambda code: str(code).strip())]


class SymptomsRecord(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True, coerce_numbers_to_str=True)

    pid: Identifier | None = None
    exp_sxs: dict[Text, Finding]
    imp_sxs: dict[Text, Finding]
    label: Text

    def draft(self, set_name: str, place: int | str, origin: str) -> Draft:
        """Still without options: they depend on the other records."""
        return Draft(
            id=f"{ID_PREFIX}{set_name}-{self.pid or place}",
            opening="\n".join(_stated(self.exp_sxs)) or NOTHING_VOLUNTEERED,
            question=QUESTION,
            answer=self.label,
            facts=_stated(self.imp_sxs),
            read_from=origin,
        )


def _stated(findings: dict[str, Finding]) -> tuple[str, ...]:
    return tuple(_STATEMENTS[findings[name]].format(name) for name in sorted(findings))


def _can_be_offered(draft: Draft) -> bool:
    """A case saved in our format keeps its id, and may have been edited. Validation reports it."""
    return bool(draft.answer) and (not draft.options or draft.answer in draft.options)


def offer_every_diagnosis(sets: Sequence[list[Draft]]) -> None:
    """Gives the sets' cases of this format the same options: every diagnosis among them."""
    ours = [
        (drafts, place, draft)
        for drafts in sets
        for place, draft in enumerate(drafts)
        if draft.id.startswith(ID_PREFIX) and _can_be_offered(draft)
    ]
    names = {name for *_, draft in ours for name in (draft.truth, *draft.options.values())}
    spellings = {fold(name): name for name in sorted(names)}
    if len(spellings) > MAX_ITEMS:
        raise InputError(
            f"{ours[-1][2].where()}: the labels so far are past the limit of {MAX_ITEMS:,} options"
        )
    keys = dict(zip(spellings, option_keys(), strict=False))
    options = {keys[folded]: name for folded, name in spellings.items()}
    for drafts, place, draft in ours:
        answer = keys[fold(draft.truth)]
        drafts[place] = draft.model_copy(update={"options": options, "answer": answer})
