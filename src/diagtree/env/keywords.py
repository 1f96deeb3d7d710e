"""The words that carry a sentence's meaning, for matching a question with a fact."""

import re
from functools import lru_cache

import snowballstemmer

from diagtree.utils.text import UNSPACED

_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about also am an and any anything are as at be been being by can complain complains
        could denied denies describe did do does ever experience experienced experiencing feel
        feeling for from had has have having he her him his how i if in is it its know me more my
        no not noticed of on or our patient please reports reveals s she show shows some t tell
        that the their there these they this to us was we were what when where which who why will
        with would you your""",
    )
)
_WORD = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+")
_STEMMER = snowballstemmer.stemmer("english")


def content_words(text: str) -> list[str]:
    return [word for word in _WORD.findall(text.casefold()) if word not in _STOP_WORDS]


@lru_cache(maxsize=65536)
def keywords(text: str) -> frozenset[str]:
    return frozenset(_STEMMER.stemWords(content_words(text)))
