"""The fast paths of folding and of the leak check, against plain ones."""

import re
import unicodedata

from hypothesis import given, settings
from hypothesis import strategies as st

from diagtree.data import names as module
from diagtree.data.case import Draft, Exam
from diagtree.data.validation import leak
from diagtree.utils.files import read_yaml
from diagtree.utils.text import fold
from helpers import mentions

NAMES = module.built_in_names()
GROUPS = read_yaml(module._BUILT_IN)
ODD = [
    "acute",
    "Crohn\u2019s",
    "fièvres",
    "CD4+",
    "发热",
    "scans",
    "(",
    ")",
    ",",
    ".",
    "\n",
    "\ufb01",
]


def plain_fold(text):
    quotes = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
    folded = unicodedata.normalize("NFKC", text).casefold().translate(quotes)
    return " ".join(folded.split()).rstrip(".。 ")


def plain_words(text):
    bare = re.sub(r"[\u0300-\u036f]|'s\b", "", unicodedata.normalize("NFD", plain_fold(text)))
    words = tuple(module._PLURAL.sub("", word) for word in module._WORD.findall(bare))
    for _ in range(module._MAX_REWRITES):
        rest, words = words, ()
        while rest:
            starts = (rest[:size] for size in range(len(rest), 0, -1))
            phrase = next(filter(NAMES._meaning.__contains__, starts), rest[:1])
            words, rest = words + NAMES._meaning.get(phrase, phrase), rest[len(phrase) :]
    return words


def plainly_holds(text, phrases):
    words = plain_words(text)
    return any(words[at : at + len(one)] == one for one in phrases for at in range(len(words)))


@settings(max_examples=300)
@given(st.text(st.characters() | st.sampled_from(" .。\t\n\u2019\u201c\u00a0\u2028\x1cA")))
def test_folding(text):
    assert fold(text) == plain_fold(text)


def test_every_synonym_is_found_by_every_other():
    for group in GROUPS:
        for name in group:
            assert all(mentions(NAMES, f"No {other} seen.", name) for other in group)


@settings(max_examples=200)
@given(st.lists(st.sampled_from(GROUPS), min_size=1, max_size=2), st.booleans(), st.data())
def test_the_leak_check(groups, with_options, data):
    whole = [name for group in groups for name in group]
    pieces = st.sampled_from([*whole, *" ".join(whole).split()]) | st.sampled_from(ODD)
    opening, result = (" ".join(data.draw(st.lists(pieces, max_size=6))) for _ in range(2))
    truth = " ".join(data.draw(st.lists(pieces, min_size=1, max_size=2))).strip() or "x"
    choice = {"options": {"A": truth}, "answer": "A"} if with_options else {"answer": truth}
    draft = Draft(opening=opening, exams=[Exam(name="X", result=result)], **choice)
    phrases = NAMES.spellings(truth) | (set() if with_options else NAMES.core(truth))
    parts = {"the opening": opening, "the result of X": result}
    assert NAMES.words(opening) == plain_words(opening)
    assert leak(draft) == ", ".join(p for p in parts if plainly_holds(parts[p], phrases))
