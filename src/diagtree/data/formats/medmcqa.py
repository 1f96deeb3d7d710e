"""MedMCQA. Its authors' files count the right option from 1, and the hub's copy from 0."""

from diagtree.data.case import Draft, Identifier, lettered
from diagtree.data.formats.record import Question, Source


class MedMcqaRecord(Question):
    title = "MedMCQA"
    marks = ("opa", "cop")
    unused = ("exp", "choice_type", "subject_name", "topic_name")
    index_field = "cop"

    opa: str
    opb: str
    opc: str
    opd: str
    cop: Identifier = ""
    id: Identifier | None = None

    def draft(self, source: Source, place: int | str) -> Draft:
        if self.cop in ("", "-1"):
            raise ValueError("its cop gives no answer, as in the authors' test split")
        return Draft(
            id=f"medmcqa-{source.name}-{self.id or place}",
            opening=self.question,
            options=lettered([self.opa, self.opb, self.opc, self.opd]),
            answer=self.cop,
        )

    def answers_by_index(self) -> bool:
        return True
