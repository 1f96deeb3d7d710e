"""Whether an order means a recorded exam, or a part of one."""

import re
from dataclasses import dataclass

import numpy as np

from diagtree.data.names import Names
from diagtree.env.semantic.evidence import Likeness, are_opposed, coverage, spelled_out, words_of
from diagtree.inference.encoder import Encoder

# To the encoder these are near synonyms, and to a patient they are different exams.
_MODALITIES = frozenset(
    ["ct", "mri", "radiograph", "ultrasound", "pet", "biopsy", "culture", "examination"]
)
_NO_SITE = _MODALITIES | {"left", "right", "bilateral"}
_SITES = {
    "brain": "head",
    "cranial": "head",
    "thorax": "chest",
    "thoracic": "chest",
    "lung": "chest",
}
_SAME_SITE = 0.7
_SAME_SYSTEM = 0.5  # a bedside examination is named more loosely: cardiac, or cardiovascular
# Examples, not lists: an exam is of whichever specimen it is nearest to in meaning.
_SPECIMENS = {
    "blood": ["blood test", "serum", "metabolic panel", "liver function", "laboratory tests"],
    "urine": ["urine", "urinalysis"],
    "CSF": ["csf", "lumbar puncture"],
    "synovial": ["synovial fluid", "joint aspiration", "arthrocentesis"],
    "pleural": ["pleural fluid", "thoracentesis"],
    "ascitic": ["ascitic fluid", "paracentesis"],
    "stool": ["stool", "fecal test"],
    "sputum": ["sputum", "bronchoalveolar lavage"],
}
# Blood comes last, as it is also what is looked for in the others.
_STATED = {kind.lower(): kind for kind in _SPECIMENS if kind != "blood"}
_STATED |= {"urinary": "urine", "fecal": "stool", "cerebrospinal": "CSF", "peritoneal": "ascitic"}
_STATED |= dict.fromkeys(["serum", "plasma", "blood"], "blood")
_NEAR_A_SPECIMEN = 0.5
_DETAIL = re.compile(r"\s(?:with(?:out)?|for|to|including)\s.*|\s*\(.*", re.IGNORECASE)
_WITHOUT = re.compile(r"(?<!with and )(?<!with or )\b(?:without|non)\W*(?:iv\s)?(\w{4,})", re.I)
_WITH = re.compile(r"\bwith\s(?:and without\s)?(?:iv\s)?(\w{4,})", re.IGNORECASE)


@dataclass(frozen=True)
class ExamReader:
    encoder: Encoder
    likeness: Likeness
    names: Names

    async def evidence(self, ordered: str, known: str) -> np.ndarray | None:
        """None where no likeness could make them the same exam."""
        one = spelled_out(ordered, known, self.names)
        other = spelled_out(known, ordered, self.names)
        plain = [_DETAIL.sub("", name) or name for name in (one, other)]
        core, other_core = map(self._usual, plain)
        if _contradict(one, other) or _contradict(other, one):
            return None
        if await self._differ(core, other_core) or await self._other_specimen(*plain):
            return None
        forms = [one, plain[0]], [other, plain[1]]
        one, other = self._usual(one), self._usual(other)
        kinds = [_MODALITIES.intersection(name.split()) for name in (core, other_core)]
        alike = await self.encoder.cosines([one, core], [other, other_core])
        found = await coverage(self.encoder, words_of(other_core), words_of(one))
        added = await coverage(self.encoder, words_of(core), words_of(other))
        veto = await self.likeness.only_look_alike(*forms, [found, added])
        return np.array(
            [
                *(alike[0, 0], alike[1, 1], found.mean(), found.min(), added.mean(), added.min()),
                *(float(kinds[0] != kinds[1]), veto),
            ]
        )

    async def specimen(self, name: str) -> str | None:
        """None if the name suggests none."""
        if stated := self._stated_specimen(name):
            return stated
        examples = [(kind, text) for kind, texts in _SPECIMENS.items() for text in texts]
        usual = " ".join(self.names.words(name))
        alike = (await self.encoder.cosines([usual], [text for _, text in examples]))[0]
        return examples[alike.argmax()][0] if alike.max() >= _NEAR_A_SPECIMEN else None

    def _stated_specimen(self, name: str) -> str | None:
        words = self.names.words(name)
        return next((kind for word, kind in _STATED.items() if word in words), None)

    async def _other_specimen(self, one: str, other: str) -> bool:
        """An image is of no specimen, whatever its name is near to. A test that names none is not
        the same test on urine or another fluid."""
        stated = {self._stated_specimen(one), self._stated_specimen(other)}
        words = [set(self._usual(name).split()) for name in (one, other)]
        if all(own & _MODALITIES for own in words):
            return len(stated - {None}) > 1
        apart = {_STATED.get(word) for word in words[0] ^ words[1]}
        if None in stated and apart and apart.isdisjoint([None, "blood"]):
            return True
        return len({await self.specimen(one), await self.specimen(other)} - {None}) > 1

    async def _differ(self, one: str, other: str) -> bool:
        """In their modality, or under one modality in their site."""
        if self.names.are_distinct(one, other) or are_opposed(one, other):
            return True
        kinds = [_MODALITIES.intersection(name.split()) for name in (one, other)]
        sites = [[w for w in name.split() if w not in _NO_SITE] for name in (one, other)]
        if not all(kinds):
            return False
        least = _SAME_SYSTEM if "examination" in kinds[0] else _SAME_SITE
        elsewhere = all(sites) and (await coverage(self.encoder, *sites)).max() < least
        return elsewhere or not kinds[0] & kinds[1]

    def _usual(self, name: str) -> str:
        words = (_SITES.get(word, word) for word in self.names.exam_words(name))
        return " ".join(words).replace("x ray", "radiograph")


def _contradict(one: str, other: str) -> bool:
    """`with contrast` and `without contrast`."""
    return bool(set(_WITH.findall(one.casefold())) & set(_WITHOUT.findall(other.casefold())))
