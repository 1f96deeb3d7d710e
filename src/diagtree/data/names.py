"""When two names mean the same exam or diagnosis, by their words and a table of synonyms."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from itertools import dropwhile
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from diagtree.utils.errors import InputError, explain
from diagtree.utils.files import read_yaml
from diagtree.utils.text import UNSPACED, fold_once

Words = tuple[str, ...]

_BUILT_IN = Path(__file__).with_name("synonyms.yaml")
_GROUPS = TypeAdapter(list[list[str]])
_PUNCTUATION = r"!-/:-@\[-`{-~\u2010-\u2027\u3000-\u303f"
# A sign stays with its word: CD4+ is not CD4-.
_WORD = re.compile(rf"[{UNSPACED}]|[^\s{_PUNCTUATION}{UNSPACED}]+(?:\+|-(?!\w))?")
_ACCENT_OR_POSSESSIVE = re.compile(r"[\u0300-\u036f]|'s\b")
_PLURAL = re.compile(r"(?<=\w\w[^siu])s$")
_ABBREVIATION = re.compile(r"(?<!\s)\s*\(([A-Z][\w-]*[A-Z\d]s?)\)")
_EXAM_FILLERS = frozenset(
    ["an", "the", "of", "and", "test", "testing", "study", "level", "serum", "panel"]
)
QUALIFIERS = frozenset(
    ["an", "the", "acute", "chronic", "mild", "moderate", "severe", "uncomplicated"]
) | {"left", "right", "bilateral", "most", "likely", "probable"}
_TAIL = re.compile(
    r"[,;]|\s(?:\(|(?:associated )?with\s|secondary to\s|due to\s|complicated by\s|causing\s)", re.I
)
_MAX_REWRITES = 5


def _bare(text: str) -> str:
    folded = fold_once(text)
    if folded.isascii() and "'" not in folded:
        return folded
    return _ACCENT_OR_POSSESSIVE.sub("", unicodedata.normalize("NFD", folded))


def _split_abbreviation(name: str) -> tuple[str, list[str]]:
    """`Erythema toxicum (ET)` gives the name and `ET`. `CT (HEAD)` abbreviates nothing."""
    rest, found = _ABBREVIATION.sub("", name), _ABBREVIATION.findall(name)
    for short in found:
        letters = iter(rest.casefold())
        if not all(letter in letters for letter in short.rstrip("s").replace("-", "").casefold()):
            return name, []
    return rest, found


class Names:
    """A synonym may be a whole name or a part of one, such as `CT` for `computed tomography`."""

    def __init__(self, synonyms: Iterable[Sequence[str]]) -> None:
        self._meaning: dict[Words, Words] = {}
        self._longest: dict[str, int] = {}
        """For each word, the length of the longest phrase that begins with it."""
        for group in synonyms:
            phrases = [words for name in group if (words := self._words(name))]
            self._meaning |= dict.fromkeys(phrases, phrases[0] if phrases else ())
            for phrase in phrases:
                self._longest[phrase[0]] = max(len(phrase), self._longest.get(phrase[0], 0))
        self._written_from = _written_from(self._meaning)
        self.vocabulary = frozenset(word for phrase in self._meaning for word in phrase)
        self.words = lru_cache(maxsize=65536)(self._words)
        self.exam_key = lru_cache(maxsize=65536)(self._exam_key)
        self.core = lru_cache(maxsize=65536)(self._core)
        self.spellings = lru_cache(maxsize=65536)(self._spellings)

    def in_full(self, name: str) -> Words:
        """The name's words, less an abbreviation of it in brackets."""
        return self.words(_split_abbreviation(name)[0])

    @staticmethod
    def without_abbreviations(name: str) -> str:
        return _split_abbreviation(name)[0]

    def are_distinct(self, one: str, other: str) -> bool:
        """Whether the table lists both, and not as synonyms."""
        first, second = self.in_full(one), self.in_full(other)
        return first != second and first in self._meaning and second in self._meaning

    def exam_words(self, name: str) -> Words:
        """Less those that any exam's name might have."""
        words = self.in_full(name)
        words = words[1:] if words[:1] == ("a",) else words
        return tuple(word for word in words if word not in _EXAM_FILLERS) or words

    def same_exam(self, ordered: str, known: str) -> bool:
        key = self.exam_key(ordered)
        return bool(key) and (
            key == self.exam_key(known) or self.words(ordered) in self.spellings(known)
        )

    def reveals(self, text: str, diagnosis: str) -> bool:
        """Whether the text names it, even in a denial, or names its core: `appendicitis`, of
        `Acute appendicitis with an abscess`."""
        return self.holds(text, self.spellings(diagnosis) | self.core(diagnosis))

    def holds(self, text: str, phrases: frozenset[Words]) -> bool:
        if not self.may_hold(text, phrases):
            return False
        spaced = f" {' '.join(self.words(text))} "
        return any(f" {' '.join(phrase)} " in spaced for phrase in phrases)

    def may_hold(self, text: str, phrases: frozenset[Words]) -> bool:
        """Clears most texts by a search for letters, without splitting them into words."""
        has = _bare(text).__contains__
        return any(
            all(has(word) or any(map(has, self._written_from.get(word, ()))) for word in phrase)
            for phrase in phrases
        )

    def _core(self, diagnosis: str) -> frozenset[Words]:
        words = tuple(dropwhile(QUALIFIERS.__contains__, self.words(_TAIL.split(diagnosis)[0])))
        return frozenset([words] if words else [])

    def _spellings(self, name: str) -> frozenset[Words]:
        rest, abbreviations = _split_abbreviation(name)
        return frozenset(filter(None, map(self.words, [rest, *abbreviations])))

    def _exam_key(self, name: str) -> frozenset[str]:
        """Equal for two names of one exam. The order of words is free: `chest CT`, `CT chest`."""
        return frozenset(self.exam_words(name))

    def _words(self, text: str) -> Words:
        found = _WORD.findall(_bare(text))
        words = tuple([_PLURAL.sub("", word) if word[-1] == "s" else word for word in found])
        for _ in range(_MAX_REWRITES):
            before, words = words, self._rewrite(words)
            if words == before:
                break
        return words

    def _rewrite(self, words: Words) -> Words:
        if self._longest.keys().isdisjoint(words):
            return words
        rewritten: list[str] = []
        at = 0
        while at < len(words):
            size = self._longest.get(words[at], 1)
            while size > 1 and words[at : at + size] not in self._meaning:
                size -= 1
            phrase = words[at : at + size]
            rewritten += self._meaning.get(phrase, phrase)
            at += size
        return tuple(rewritten)


def _written_from(meaning: Mapping[Words, Words]) -> dict[str, set[str]]:
    """For each word that rewriting can bring into a text, words of which it must have had one."""
    direct: dict[str, set[str]] = {}
    for phrase, meant in meaning.items():
        for word in set(meant) - set(phrase):
            direct.setdefault(word, set()).add(max(phrase, key=len))
    sources = direct
    for _ in range(_MAX_REWRITES - 1):
        sources = {
            word: known.union(*(direct.get(source, ()) for source in known))
            for word, known in sources.items()
        }
    return sources


def _read_synonyms(path: Path) -> list[list[str]]:
    try:
        return _GROUPS.validate_python(read_yaml(path) or [])
    except ValidationError as error:
        raise InputError(
            f"{path}: expected a list of lists of names that mean the same: {explain(error)}"
        ) from None


@cache
def built_in_names() -> Names:
    return Names(_read_synonyms(_BUILT_IN))


def load_names(users_synonyms: str | None) -> Names:
    """Our table, extended by the user's."""
    if users_synonyms is None:
        return built_in_names()
    return Names(_read_synonyms(_BUILT_IN) + _read_synonyms(Path(users_synonyms)))
