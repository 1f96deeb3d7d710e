"""CRAFT-MD: a CSV file of vignettes, with the answer as an option's text."""

from diagtree.data.case import Draft, Identifier, lettered
from diagtree.data.formats.record import PublicRecord, Source
from diagtree.utils.text import fold


class CraftMdRecord(PublicRecord):
    title = "CRAFT-MD"
    marks = ("case_vignette",)

    case_vignette: str
    choice_1: str
    choice_2: str
    choice_3: str = ""
    choice_4: str = ""
    choice_5: str = ""
    answer: str
    case_id: Identifier | None = None

    def draft(self, source: Source, place: int | str) -> Draft:
        choices = [self.choice_1, self.choice_2, self.choice_3, self.choice_4, self.choice_5]
        options = lettered(filter(None, choices))
        keys = {fold(text): key for key, text in options.items()}  # a text may be a lone letter
        return Draft(
            id=f"craftmd-{source.name}-{self.case_id or place}",
            opening=self.case_vignette,
            options=options,
            answer=keys.get(fold(self.answer), self.answer),
        )
