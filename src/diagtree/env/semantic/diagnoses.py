"""Whether an answer's diagnosis means the true one."""

import math
from dataclasses import dataclass

import numpy as np

from diagtree.data.names import Names
from diagtree.env.commitment import Diagnosis, committed, split_answer
from diagtree.env.semantic.evidence import Likeness, are_opposed, coverage, spelled_out, words_of
from diagtree.inference.encoder import Encoder

# Examples, not lists: a text is taken for whichever it is nearest to in meaning.
_QUALIFIERS = ["type 2", "stage III", "left side", "severe", "recurrent", "likely viral"]
_QUALIFIERS += ["community-acquired", "drug-induced", "untreated", "primary", "specifically"]
_CONDITIONS = ["pneumonia", "arthritis", "cancer", "heart disease", "kidney stone", "dermatitis"]
_CONDITIONS += ["stroke", "anemia", "ectopic pregnancy", "infection", "hernia", "syndrome"]
_DOUBTS = ["I cannot choose between them.", "Another diagnosis is also possible."]
_DOUBTS += ["It could equally be something else.", "I am not certain which one it is."]
_IN_THE_TRUTH = 0.8
_DOUBTFUL = 0.5
_LONGEST_PLAIN_TRUTH = 3


@dataclass(frozen=True)
class DiagnosisReader:
    encoder: Encoder
    likeness: Likeness
    names: Names

    async def commitment(self, answer: str, truth: str) -> Diagnosis | None:
        """None if it is doubted, or is a list of which only a part could be right."""
        if not (given := committed(answer)):
            return None
        rest = split_answer(answer)[1]
        if rest and (await self.encoder.cosines(rest, _DOUBTS)).max() >= _DOUBTFUL:
            return None
        true = Diagnosis.of(truth)
        listed = await self._names_another(self._beside(given, true), self._beside(true, given))
        return None if listed else given

    async def evidence(self, given: Diagnosis, truth: str) -> np.ndarray | None:
        """None where no likeness could make them the same."""
        true = Diagnosis.of(truth)
        if self.names.are_distinct(given.head, true.head):
            return None
        given, true = self._beside(given, true), self._beside(true, given)
        if are_opposed(self._usual(given.head), self._usual(true.head)):
            return None
        # Against a plain truth only the head counts, or a second guess could follow "with".
        plain = len(words_of(true.statement)) <= _LONGEST_PLAIN_TRUTH
        said = self._usual(given.head if plain else given.statement)
        meant = self._usual(true.statement)
        head, true_head = self._usual(given.head), self._usual(true.head)
        alike = await self.encoder.cosines([head, said], [true_head, meant])
        found = await coverage(self.encoder, words_of(true_head), words_of(said))
        added = await coverage(self.encoder, words_of(head), words_of(meant))
        whole = await coverage(self.encoder, words_of(meant), words_of(said))
        ours = [given.head, given.head if plain else given.statement]
        veto = await self.likeness.only_look_alike(
            ours, [true.head, true.statement], [found, added]
        )
        return np.array(
            [
                *(alike[0, 0], alike[1, 1], found.mean(), found.min(), added.mean(), added.min()),
                *(whole.mean(), math.log(len(meant.split()) or 1), veto),
            ]
        )

    def _beside(self, one: Diagnosis, other: Diagnosis) -> Diagnosis:
        return Diagnosis.of(spelled_out(one.statement, other.statement, self.names))

    def _usual(self, name: str) -> str:
        return " ".join(self.names.words(name))

    async def _names_another(self, given: Diagnosis, true: Diagnosis) -> bool:
        """Whether it is a list, with an item that is neither in the truth nor a qualifier."""
        meant, strays = words_of(self._usual(true.statement)), []
        for item in given.items if len(given.items) > 1 else []:
            words = words_of(self._usual(item))
            within = await coverage(self.encoder, words, meant)
            holds = await coverage(self.encoder, words_of(self._usual(true.head)), words)
            nearest = (await self.encoder.cosines([item], [*_QUALIFIERS, *_CONDITIONS])).argmax()
            if nearest >= len(_QUALIFIERS):
                strays.append(max(within.mean(), holds.mean()) < _IN_THE_TRUTH)
        return len(strays) > 1 and any(strays)
