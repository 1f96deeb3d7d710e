"""DDXPlus: synthetic patients as lists of codes, which two tables beside them explain."""

from collections import defaultdict
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, TypeVar

from pydantic import BeforeValidator, NonNegativeInt, TypeAdapter

from diagtree.data.case import Draft, lettered
from diagtree.data.formats.record import InCell, Part, PublicRecord, Source
from diagtree.data.tables.cells import structure
from diagtree.data.tidying import tidy_json
from diagtree.utils.errors import InputError, explain
from diagtree.utils.files import read_json
from diagtree.utils.text import fold

Entry = TypeVar("Entry", bound=Part)

_EVIDENCES, _CONDITIONS = "release_evidences.json", "release_conditions.json"
_NOT_APPLICABLE = "NA"
_SEVERE = (1, 2)  # of 1 to 5, where 1 is the worst


class _Wording(NamedTuple):
    patient: dict[str, str]
    question: str
    yes: str
    letters: dict[str, str]
    scale: str


_WORDING = {
    "en": _Wording(
        {"M": "Age: {}. Sex: male.", "F": "Age: {}. Sex: female."},
        "What is the diagnosis?",
        "Yes",
        {"Y": "Yes", "N": "No"},
        "{} out of {}",
    ),
    "fr": _Wording(
        {"M": "Âge : {}. Sexe : masculin.", "F": "Âge : {}. Sexe : féminin."},
        "Quel est le diagnostic ?",
        "Oui",
        {"O": "Oui", "N": "Non"},
        "{} sur {}",
    ),
}


class _Meaning(Part):
    en: str
    fr: str


class _Evidence(Part):
    question_en: str
    question_fr: str
    possible_values: tuple[str, ...] = ()
    value_meaning: dict[str, _Meaning] | None = None


class _Condition(Part):
    cond_name_eng: str
    cond_name_fr: str
    severity: int | None = None


class _Tables:
    """What each code says, in one language."""

    def __init__(self, folder: Path, language: str | None) -> None:
        conditions = _read_table(folder / _CONDITIONS, _Condition)
        in_english = all(name == one.cond_name_eng for name, one in conditions.items())
        in_french = all(name == one.cond_name_fr for name, one in conditions.items())
        language = language or ("fr" if in_french and not in_english else "en")
        self.wording = _WORDING[language]
        names = {
            name: one.cond_name_fr if language == "fr" else one.cond_name_eng
            for name, one in conditions.items()
        }
        self.options = lettered(sorted(set(names.values())))
        keys = {name: key for key, name in self.options.items()}
        self.keys = {fold(name): keys[shown] for name, shown in names.items()}
        severe = (names[name] for name, one in conditions.items() if one.severity in _SEVERE)
        self.severe = tuple(sorted(set(severe)))
        self._replies: dict[str, tuple[str, str]] = {}
        for name, evidence in _read_table(folder / _EVIDENCES, _Evidence).items():
            question = evidence.question_fr if language == "fr" else evidence.question_en
            if not evidence.possible_values:
                self._replies[name] = question, self.wording.yes
            for value in evidence.possible_values:
                self._replies[f"{name}_@_{value}"] = question, self._say(evidence, value, language)

    def _say(self, evidence: _Evidence, value: str, language: str) -> str:
        if meaning := (evidence.value_meaning or {}).get(value):
            value = meaning.fr if language == "fr" else meaning.en
        elif value.isdecimal():
            return self.wording.scale.format(value, evidence.possible_values[-1])
        return self.wording.letters.get(value, value)

    def statements(self, codes: list[str]) -> list[str]:
        """Each question once, with all its replies."""
        replies = defaultdict(list)
        for code in dict.fromkeys(codes):
            if code not in self._replies:
                raise ValueError(f"the evidence {code!r} is not in {_EVIDENCES}")
            question, reply = self._replies[code]
            if reply != _NOT_APPLICABLE:
                replies[question].append(reply)
        return [f"{question} {', '.join(some)}." for question, some in replies.items()]


def _read_table(path: Path, entry: type[Entry]) -> dict[str, Entry]:
    if not path.is_file():
        raise InputError(f"{path}: no such file; DDXPlus's patients need it in their folder")
    try:
        table = TypeAdapter(dict[str, object]).validate_python(tidy_json(read_json(path)))
        return {name: entry.model_validate(one) for name, one in table.items()}
    except ValueError as error:
        raise InputError(f"{path}: not DDXPlus's table: {explain(error)}") from None


@lru_cache(maxsize=1)
def _tables(source: Source) -> _Tables:
    return _Tables(source.folder, source.reading.language)


def _pairs(cell: object) -> object:
    """The cell is a list of lists, which is not taken for a structure elsewhere."""
    if isinstance(cell, str):
        return structure(f"{{'pairs': {cell or []}}}")["pairs"]
    return cell


class DdxPlusRecord(PublicRecord):
    title = "DDXPlus"
    marks = ("initial_evidence",)
    beside = (_EVIDENCES, _CONDITIONS)
    may_repeat_ids = False

    age: NonNegativeInt
    sex: Annotated[Literal["M", "F"], BeforeValidator(lambda sex: str(sex).upper())]
    pathology: str
    evidences: Annotated[list[str], InCell]
    initial_evidence: str
    differential_diagnosis: Annotated[tuple[tuple[str, float], ...], BeforeValidator(_pairs)] = ()

    @classmethod
    def recognises(cls, keys: Collection[str]) -> bool:
        return super().recognises(keys) or ("pathology" in keys and "evidences" in keys)

    def draft(self, source: Source, place: int | str) -> Draft:
        tables = _tables(source)
        if (answer := tables.keys.get(fold(self.pathology))) is None:
            raise ValueError(f"the pathology {self.pathology!r} is not in {_CONDITIONS}")
        listed = (tables.keys.get(fold(name)) for name, _ in self.differential_diagnosis)
        told = tables.statements([self.initial_evidence])
        return Draft(
            id=f"ddxplus-{source.name}-{place}",
            opening="\n".join([tables.wording.patient[self.sex].format(self.age), *told]),
            question=tables.wording.question,
            options=tables.options,
            answer=answer,
            facts=tuple(fact for fact in tables.statements(self.evidences) if fact not in told),
            true_differential=tuple(tables.options[key] for key in listed if key),
            severe_conditions=tables.severe,
        )
