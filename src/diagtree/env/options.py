"""Which option an answer names, by its letter or its text.

The answer's first sentence must name exactly one option, without hedging. What follows may
explain the choice and mention other options, but may not offer one as an alternative.
"""

import re
from collections.abc import Mapping

from diagtree.env.commitment import DOUBT, OTHERWISE
from diagtree.env.keywords import content_words
from diagtree.utils.text import fold, without_markup

# While an answer is read, each option's text is replaced by one private-use character, so that
# the words inside it ("or", "hepatitis B") cannot be mistaken for anything else.
_FIRST_MARK = 0xE000
_MARK = "[\ue000-\uf8ff]"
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
_INITIAL = re.compile(r"\b([A-Z])\. ?([a-z]{4,})\b")
_ALTERNATIVE = (
    r"\b(?:or|maybe|perhaps|possibly|alternatively|also|(?:could|might|may) be|actually|wait"
    r"|rather(?! than)|i mean|answer is)\b[^\w\ue000-\uf8ff]*(?:it's |it is )?"
)


def named_option(answer: str, options: Mapping[str, str]) -> str | None:
    """The key of the one option that `answer` names, else None."""
    lines = [_plain(line) for line in _in_full(answer, options).splitlines()]
    if not (lines := [line for line in lines if line.strip("-=_")]):
        return None
    reader = _Reader(options)
    key, explanation = reader.choice(lines[0])
    if key is None:
        return None
    later = [explanation.strip(".! -\u2013\u2014"), *map(reader.marked, lines[1:])]
    following = next(filter(None, later), "")
    others = reader.listed(following) | reader.alternatives(" ".join(later))
    unsure = OTHERWISE.match(following) or DOUBT.search(" ".join(later))
    return None if unsure or others - {key} else key


def is_an_option(reply: str, options: Mapping[str, str]) -> bool:
    """Whether it begins as `C: Pneumonia` does, and names no other."""
    if not options or not (key := named_option(reply, options)):
        return False
    line = rf"\W*{re.escape(fold(key))}\W+{re.escape(_plain(options[key]))}"
    return bool(re.match(line, _plain(reply)))


def _in_full(answer: str, options: Mapping[str, str]) -> str:
    """The `E.` of `E. coli` stands for a genus, and not for option E."""

    def spelled(found: re.Match[str]) -> str:
        initial, word = found.groups()
        is_label = word in fold(options.get(initial, "")) or not content_words(word)
        if name := re.search(rf"\b{initial}\w*\.? ?{word}\b", "\n".join(options.values())):
            return name[0]
        return found[0] if is_label or _EXPLANATION.match(word) else initial + word

    return _INITIAL.sub(spelled, without_markup(answer))


def _plain(text: str) -> str:
    return fold(re.sub(_MARK, "", _LATEX.sub("", without_markup(text))))


class _Reader:
    def __init__(self, options: Mapping[str, str]) -> None:
        self._letters = {fold(key): key for key in options}
        self._marks = {chr(_FIRST_MARK + place): key for place, key in enumerate(options)}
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
        text, named = _LEAD_IN.sub("", self.marked(line)), set()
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
            named.add(self._letters[label[1]])
            text = text[label.end() :]
        end = _EXPLANATION.search(text)
        head, explanation = (text[: end.start()], text[end.start() :]) if end else (text, "")
        named |= self._mentions(head)
        # Without a letter, other words may change the meaning: "viral" before "pneumonia".
        qualified = not label and self._has_other_words(head)
        if len(named) != 1 or qualified or _HEDGE.search(head):
            return None, ""
        return named.pop(), explanation

    def listed(self, text: str) -> set[str]:
        """The options in a text that holds nothing else, as the rest of a list does."""
        if self._has_other_words(text):
            return set()
        names = re.findall(rf"{_MARK}|\b(?:{self._letter})\b", text)
        return {self._marks.get(name) or self._letters[name] for name in names}

    def _has_other_words(self, text: str) -> bool:
        return bool(re.search(r"\w", re.sub(rf"\b(?:option|{self._letter})\b", "", text)))

    def alternatives(self, text: str) -> set[str]:
        offered = re.findall(
            rf"{_ALTERNATIVE}(?:option\W*|an? )?({_MARK}|(?:{self._letter})\b(?!(?<=[ai]) \w))",
            text,
        )
        return {self._marks.get(name) or self._letters[name] for name in offered}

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
