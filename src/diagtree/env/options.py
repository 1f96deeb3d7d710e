"""Which option an answer names, by its letter or its text.

The answer's first sentence must name exactly one option, without hedging. What follows may
explain the choice, and may dismiss or describe other options. Any other mention of one offers it.
"""

import re
from collections.abc import Mapping
from functools import lru_cache, partial

from diagtree.env import hedges
from diagtree.env.keywords import content_words
from diagtree.utils.text import fold, without_markup

# While an answer is read, each option's text is replaced by one private-use character, so that
# the words inside it ("or", "hepatitis B") cannot be mistaken for anything else.
_FIRST_MARK = 0xE000
_MARK = "[\ue000-\uf8ff]"
_OTHER = "\uf8ff"
"""Stands for any run of options that are not the chosen one."""
_LATEX = re.compile(r"\\(?:boxed|text|textbf|mathrm)\b|\\[()\[\]]|[{}$\u2600-\u27bf\ufe0f]")
_LEAD_IN = re.compile(
    r"^(?:[\s\"'(\[<>#:\u2022-]|(?:the|correct|best|most|likely|answer|diagnosis|option"
    r"|choice|letter|i choose|is|it's|it|an)\b)*"
)
_PREAMBLE = re.compile(
    r"[^.\ue000-\uf8ff]*?\b(?:(?:answer|diagnosis|choice|option|cause) (?:is|would be)"
    r"|go(?:ing)? (?:with|for)|choose|pick|select|say|believe|think|favou?r)\b"
)
_EXPLANATION = re.compile(
    r"[.!]\s|\b(?:because|since|given|due to|which|as(?! well)|based on|rather than)\b"
    r"|,\s(?:and )?not\b|\s*[-\u2013\u2014]\s(?=(?:\S+\s){2})(?![\ue000-\uf8ff])"
)
_HEDGE = re.compile(
    r"\?|\b(?:or|either|maybe|perhaps|possibly|not|unsure|versus|vs|might|could|except|as well"
    r"|unlikely|wrong|incorrect|wait|actually)\b|n't\b|\u6216|\u8fd8\u662f"
)
_INITIAL = re.compile(r"(?<![\w'.])([A-Za-z])(\. ?| )([A-Za-z]{3,})\b")
_LATIN = re.compile(r"(?:i|ae?|[iu]s|um|ile|es|[ae]ns)\Z")
_LETTERED = re.compile(
    r"(?:\b(?:vitamin|hepatitis|influenza|type|group|class|grade|stage|protein|factor) "
    r"|[\d\u00b0] ?)\Z"
)
_RUN = re.compile(rf"{_MARK}(?:(?:[ ,/&+]|\b(?:and|n?or|options?)\b)*{_MARK})*")
_SENTENCE_END = re.compile(r"[.!?](?:\s+|$)")
_CHOOSING = re.compile(
    r"\b(?:answer|choice|choose|pick|diagnosis|correct|right|best|better|valid|acceptable|works"
    r"|good|reasonable|close|second|explains|matches|i|my|we|also|next|change|switch)\b"
)
_AFFIRMED = re.compile(
    r"is (?:\w+ ){0,3}?(?:correct|right|best|likel\w+|probable|answer|choice|diagnosis|cause|one"
    r"|appropriate|consistent)\b"
)
_ABOUT_THE_ANSWER = re.compile(r"\W*(?:(?:and|but|though|so) )?(?:it|this|that)\b")
_PREDICATE = re.compile(r"\W*(?!(?:with|of|in|and|or|as|then|also\W*$|due|given|based)\b)[^\W\d]")
_AFTER_A = r"(?:is|or|and|too|also|instead|would|could|might|may|fits|seems|remains)\b"
"""Words that follow the letter A, and never the article."""
_SHORTEST_DESCRIPTION = 3


def named_option(answer: str, options: Mapping[str, str]) -> str | None:
    """The key of the one option that `answer` names, else None."""
    lines = [_plain(line) for line in _in_full(answer, options).splitlines()]
    if not (lines := [line for line in lines if line.strip("-=_")]):
        return None
    reader = _Reader(options)
    key, explanation = reader.choice(lines[0])
    if key is None:
        return None
    later = [explanation, *map(reader.marked, lines[1:])]
    return None if hedges.DOUBT.search("\n".join(later)) or reader.wavers(key, later) else key


def is_an_option(reply: str, options: Mapping[str, str]) -> bool:
    """Whether it begins as `C: Pneumonia` does, and names no other."""
    if not options or not (key := named_option(reply, options)):
        return False
    line = rf"\W*{re.escape(fold(key))}\W+{re.escape(_plain(options[key]))}"
    return bool(re.match(line, _plain(reply)))


def _in_full(answer: str, options: Mapping[str, str]) -> str:
    """The `E.` of `E. coli` stands for a genus, and not for option E."""

    def spelled(found: re.Match[str]) -> str:
        initial, gap, word = found.groups()
        if not content_words(word) or _EXPLANATION.match(word) or (gap == " " and initial in "AaI"):
            return found[0]
        begins = re.compile(rf"{word}\b", re.IGNORECASE).match
        if any(map(begins, options.values())):
            return found[0]
        species = rf"(?i)\b{initial}(?:\w*\.? |\.){word}\w*"
        if len(names := set(re.findall(species, "\n".join(options.values())))) == 1:
            return str(names.pop())
        if gap == " " or initial.islower() or word[:4].lower() in fold(options.get(initial, "")):
            return found[0]
        alone = not re.match(r" ?[\w:-]", found.string[found.end() :])
        is_species = bool(_LATIN.search(word)) + word.islower() + alone > 1
        return initial + word if is_species else found[0]

    return _INITIAL.sub(spelled, without_markup(answer))


@lru_cache(maxsize=4096)
def _plain(text: str) -> str:
    return fold(re.sub(_MARK, "", _LATEX.sub("", without_markup(text))))


def _as_one(own: str, run: re.Match[str]) -> str:
    return own if set(re.findall(_MARK, run[0])) == {own} else _OTHER


def _is_choosing(text: str) -> bool:
    return any(words.search(text) for words in (_CHOOSING, hedges.RIVALRY, hedges.WEIGHING))


def _is_dismissed(own: str, sentence: str) -> bool:
    before = rf"\b(?:not|rather than|instead of|rules? out|excludes?) (?:option )?{own}"
    after = rf"{own} (?:is|was|can be) (?:wrong|incorrect|unlikely|excluded|ruled out)\b"
    return bool(re.search(f"{before}|{after}", sentence))


def _offers(clause: str, earlier: list[str], later: list[str]) -> bool:
    """A clause that names another option offers it, unless it dismisses or describes it."""
    before, _, after = clause.partition(_OTHER)
    if hedges.STILL_OPEN.search(clause):
        return True
    if hedges.DISMISSAL.search(after):
        return False
    if hedges.DISMISSAL.search(before) and not before.rstrip().endswith(":"):
        return bool(re.match(r" (?:is|fits|seems)\b", after)) and _is_choosing(after)
    if hedges.is_answered(later):
        return False
    if _is_choosing(clause):
        return True
    if _PREDICATE.match(after):
        return False
    if not re.search(r"\w", before):  # what is said of it may follow: `Migraine, which is longer`
        said = " ".join(later)
        led_in = any(len(part.split()) <= _SHORTEST_DESCRIPTION for part in earlier)
        return led_in or not hedges.DISMISSAL.search(said) or bool(hedges.STILL_OPEN.search(said))
    short = len(before.split()) < _SHORTEST_DESCRIPTION and not before.endswith(" in ")
    return short or before.rstrip().endswith((":", " or")) or bool(_ABOUT_THE_ANSWER.match(before))


class _Reader:
    def __init__(self, options: Mapping[str, str]) -> None:
        self._letters = {fold(key): key for key in options}
        self._marks = {chr(_FIRST_MARK + place): key for place, key in enumerate(options)}
        self._mark_of = {key: mark for mark, key in self._marks.items()}
        texts = {_plain(options[key]): mark for mark, key in self._marks.items()}
        # Where an option's text is itself a letter (blood groups), a lone letter is the key.
        self._texts = {text: mark for text, mark in texts.items() if text not in self._letters}
        self._texts.pop("", None)
        self._letter = "|".join(map(re.escape, sorted(self._letters, key=len, reverse=True)))

    def marked(self, line: str) -> str:
        for text in sorted(self._texts, key=len, reverse=True):
            if text in line:
                line = re.sub(rf"(?<!\w){re.escape(text)}(?!\w)", self._texts[text], line)
        return line

    def choice(self, line: str) -> tuple[str | None, str]:
        """The option that a line chooses, and the explanation that follows it."""
        if line in self._texts:
            return self._marks[self._texts[line]], ""
        text = _LEAD_IN.sub("", self.marked(line))
        labelled = re.match(rf"(?:{self._letter})\b(?!(?<=[ai]) \w)", text)
        while not labelled and (said := _PREAMBLE.match(text)) and not _HEDGE.search(said[0]):
            text = _LEAD_IN.sub("", text[said.end() :])
            labelled = re.match(rf"(?:{self._letter})\b", text)
        if re.match(rf"a {_MARK}", text):  # an article, if not the label of that very option
            text = text[2:]
        label = re.match(
            rf"({self._letter})(?:[.)\]>:,;\"']+(?!\d)|\s*$|\s+(?=[-\u2013\u2014(]|{_MARK}"
            rf"|(?:because|since|is|as)\b))",
            text,
        )
        if label:
            key, text = self._letters[label[1]], text[label.end() :]
            return (None, "") if self._is_unsaid(key, text) else (key, text)
        end = _EXPLANATION.search(text)
        head, explanation = (text[: end.start()], text[end.start() :]) if end else (text, "")
        named = self._mentions(head)
        # Without a letter, other words may change the meaning: "viral" before "pneumonia".
        if len(named) != 1 or self._has_other_words(head) or _HEDGE.search(head):
            return None, ""
        return named.pop(), explanation

    def _is_unsaid(self, key: str, text: str) -> bool:
        """Whether what directly follows a letter questions it, or says that it is not the one."""
        text = re.sub(rf"\A[\s:(\u2013\u2014-]*(?:{self._mark_of[key]}\)?)?\s*", "", text)
        if text.startswith("is "):
            claim = hedges.clauses(_SENTENCE_END.split(text)[0])[0]
            return not _AFFIRMED.match(claim) or bool(
                hedges.DISMISSAL.search(claim.split(" than ")[0])
            )
        return text.startswith(("?", "as well"))

    def wavers(self, key: str, lines: list[str]) -> bool:
        """Whether the lines after a choice take it back, or offer another option."""
        own, heading, about_own = self._mark_of[key], "", True
        lines = [line for line in map(self._letters_marked, lines) if line.strip(" .!)")]
        for number, line in enumerate(lines):
            for sentence in filter(None, _SENTENCE_END.split(line)):
                if _is_dismissed(own, sentence):
                    return True
                sentence = re.sub(rf"\A\W*?{own}[\s)]*(?=[,;(/&+]|or\b|and\b|$)", "", sentence)
                if about_own and hedges.has_second_thoughts(sentence):
                    return True
                # A heading names an option and leaves what is said of it to the next line.
                titles = 0 < number < len(lines) - 1 and not _is_choosing(heading)
                if not re.search(r"\w", line) and (titles or hedges.DISMISSAL.search(heading)):
                    about_own = False
                    continue
                clauses = hedges.clauses(_RUN.sub(partial(_as_one, own), sentence))
                for at, clause in enumerate(clauses):
                    if _OTHER not in clause:
                        if about_own and hedges.takes_back(clause):
                            return True
                        continue
                    about_own = False
                    if _offers(clause, clauses[:at], clauses[at + 1 :]):
                        return True
            heading = line if line.endswith(":") else heading
        return False

    def _letters_marked(self, line: str) -> str:
        """Each option as one mark, whether it stood as its letter, its text or both."""

        def mark(found: re.Match[str]) -> str:
            in_a_name = _LETTERED.search(line, 0, found.start())
            return found[0] if in_a_name else self._mark_of[self._letters[found[1]]]

        marked = re.sub(
            rf"(?<![\w'])(?<!\w[.-])({self._letter})(?![\w']|[.-]\w)"
            rf"(?!(?<=[ai]) (?!{_AFTER_A})[^(/&-])",
            mark,
            line,
        )
        marked = re.sub(rf"[(\[]((?:option )?{_MARK})[)\]]|({_MARK})\)", r"\1\2", marked)
        return re.sub(rf"({_MARK})[\s.:-]*\1", r"\1", marked)

    def _has_other_words(self, text: str) -> bool:
        return bool(re.search(r"\w", re.sub(rf"\b(?:option|{self._letter})\b", "", text)))

    def _mentions(self, text: str) -> set[str]:
        """Options named by their text, or by a letter that is not part of a phrase."""
        letters = re.findall(
            rf"(?:^|[,/(&+;]|\b(?:and|option)\b)\s*({self._letter})"
            rf"(?=\s*(?:$|[.,/)&+;:]|and\b|{_MARK}))",
            re.sub(rf"\ba (?={_MARK})", "", text),
        )
        return {self._marks[mark] for mark in re.findall(_MARK, text)} | {
            self._letters[letter] for letter in letters
        }
