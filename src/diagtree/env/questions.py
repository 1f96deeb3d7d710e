"""The plain question that a fact answers."""

import re
from functools import lru_cache

from diagtree.env.keywords import content_words
from diagtree.utils.text import UNSPACED

_HAS = re.compile(
    r"(?:I|he|she|(?:the )?(?:patient|man|woman|boy|girl)) (?:do not have|does not have|have"
    r"|am not sure that I have|has no|has(?! been| not| had)|denies(?: having)?|complains of"
    r"|reports(?! that| having)) (.+?)\.?",
    re.IGNORECASE,
)
_UNSPACED = re.compile(f"[{UNSPACED}]")


@lru_cache(maxsize=65536)
def question_for(fact: str) -> str:
    """It is the same for a finding and for its denial, where the fact is framed in English."""
    if finding := _HAS.fullmatch(fact):
        return f"Do you have {finding[1]}?"
    topic = [] if _UNSPACED.search(fact) else [w for w in content_words(fact) if w.isalpha()][:3]
    return f"What about {' '.join(topic or fact.rstrip('.。').split())}?"


def numbered(question: str, number: int) -> str:
    """Without the numbers, a tiny model learns one question and asks it on every turn."""
    return f"Question {number}: {question}"
