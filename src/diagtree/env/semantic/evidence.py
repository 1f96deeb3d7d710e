"""Measures of how alike two texts are, and the fitted weights that make a probability of them."""

import re
from collections.abc import Sequence
from functools import cache
from itertools import product
from pathlib import Path
from typing import Literal

import numpy as np
from safetensors.numpy import load_file

from diagtree.data.names import Names
from diagtree.env.keywords import content_words
from diagtree.inference.encoder import Encoder
from diagtree.utils.text import common_start

WEIGHTS = Path(__file__).with_name("weights.safetensors")
"""Written by `benchmarks/fit_judge.py`."""
_ABBREVIATION = re.compile(r"\b[A-Z]{2,6}(?=s?\b)")
_DESIGNATOR = re.compile(r"[a-z]{0,2}\d+[a-z]?|[a-z]|ig[a-z]|ii|iii|iv")
_DENIED = re.compile(r"\bnon ?(\w{4,})")
_ARABIC = {"i": "1", "ii": "2", "iii": "3", "iv": "4", "v": "5"}
_OPPOSITES = {("left", "right"), ("acute", "chronic"), ("primary", "secondary"), ("lower", "upper")}
_OPPOSITES |= {("benign", "malignant"), ("bacterial", "viral"), ("stable", "unstable")}
_OPPOSITES |= {("antibody", "antigen")}
_SHORTEST_STEM = 6
_SAME_WORD, _LOOKALIKE = 0.8, 0.55


@cache
def weights(name: Literal["diagnosis", "exam"]) -> np.ndarray:
    return load_file(WEIGHTS)[name].astype(np.float32)


def probability(evidence: np.ndarray, fitted: np.ndarray) -> float:
    """A logistic model, whose last weight is its bias. The evidence ends on a veto."""
    return float((1 - evidence[-1]) / (1 + np.exp(-(evidence[:-1] @ fitted[:-1] + fitted[-1]))))


class Likeness(Encoder):
    """The encoder that was fine-tuned on names."""

    async def only_look_alike(
        self, ours: Sequence[str], theirs: Sequence[str], nearest: Sequence[np.ndarray]
    ) -> bool:
        """Whether two names each have a word that the other lacks, and are not known for synonyms:
        `pulmonary edema` and `pulmonary embolism`. Each is given in some forms, and `nearest` is
        how near each one's words come to the other's."""
        swapped = all(cosines.min() < _SAME_WORD for cosines in nearest)
        return swapped and bool((await self.cosines(ours, theirs)).diagonal().max() < _LOOKALIKE)

    def _encode(self, texts: list[str]) -> list[np.ndarray]:
        from diagtree.env.semantic.adapted import NameEncoder, fitted

        return list(fitted(NameEncoder, self._folder)(texts).numpy())


def words_of(text: str) -> list[str]:
    return content_words(text) or [text]


async def coverage(encoder: Encoder, words: Sequence[str], by: Sequence[str]) -> np.ndarray:
    """For each word, its cosine with the nearest of the others."""
    return np.asarray((await encoder.cosines(words, by)).max(axis=1))


def are_opposed(one: str, other: str) -> bool:
    """Whether one has a word in place of its counterpart in the other, which the encoder would
    take for a synonym: `type 1` and `type 2`, `left` and `right`, `hypo-` and `hyperthyroidism`,
    `Hodgkin` and `non-Hodgkin`."""
    for denying, plain in [(one, other), (other, one)]:
        if set(_DENIED.findall(denying)) & (set(plain.split()) - set(_DENIED.findall(plain))):
            return True
    ours, theirs = (set(a.split()) - set(b.split()) for a, b in [(one, other), (other, one)])
    return any(_are_counterparts(*sorted(pair)) for pair in product(ours, theirs))


def _are_counterparts(one: str, other: str) -> bool:
    if _DESIGNATOR.fullmatch(one) and _DESIGNATOR.fullmatch(other):
        return _ARABIC.get(one, one) != _ARABIC.get(other, other)
    ending = len(common_start([one[::-1], other[::-1]]))
    starts = one[:-ending], other[:-ending]
    # Starts that differ by one letter are two spellings: `haemothorax`.
    prefixed = ending >= _SHORTEST_STEM and min(map(len, starts)) > 1
    return prefixed or (one, other) in _OPPOSITES


def spelled_out(text: str, other: str, names: Names) -> str:
    """`text`, with each abbreviation replaced by the words of `other` that it abbreviates.

    Each word gives its initial, and one may give a second letter: `TTE`, of `transthoracic
    echocardiogram`. One in the table of synonyms keeps its usual meaning, and one in brackets
    after its own words is dropped.
    """
    words, known = re.findall(r"[^\W_]+", other), names.vocabulary

    def in_full(found: re.Match[str]) -> str:
        letters = found[0].casefold()
        sizes = range(2, min(len(letters), len(words)) + 1)
        runs = (words[at : at + size] for size in sizes for at in range(len(words) - size + 1))
        meant = (run for run in runs if letters not in known and _abbreviates(letters, run))
        return " ".join(next(meant, [found[0]]))

    return _ABBREVIATION.sub(in_full, names.without_abbreviations(text))


def _abbreviates(letters: str, words: Sequence[str]) -> bool:
    """A word in capitals is an abbreviation already, and gives all its letters."""
    parts = [word.casefold() if word.isupper() else word[0].casefold() for word in words]
    if letters == "".join(parts):
        return True
    return any(
        letters == "".join([*parts[: at + 1], second, *parts[at + 1 :]])
        for at, word in enumerate(words)
        if len(word) >= 10 and len(letters) == len(words) + 1
        for second in word[2:-3].casefold()
    )
