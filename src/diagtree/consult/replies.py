"""What a doctor's reply asks for, read as models really write it."""

import re
from dataclasses import dataclass
from functools import lru_cache

QUESTION_MARKER = "Question:"
ANSWER_MARKER = "Final Answer:"

_THINKING = re.compile(r"<(think|thinking)>.*?(?:</\1>|\Z)", re.DOTALL | re.IGNORECASE)
_OPENED_IN_PROMPT = re.compile(r"\A.*</think(?:ing)?>", re.DOTALL | re.IGNORECASE)
_MARKUP = re.compile(r"```\w*|[*`]|(?<![^\W_])_+|(?<!_)_+(?![^\W_])")
_COLON = r"[ \t]*[:\uff1a]"
_ANSWER = re.compile(
    rf"\bfinal[ _]answer(?:[ \t]+is)?{_COLON}|^[# \t]*final[ _]answer[ \t]*$",
    re.IGNORECASE | re.MULTILINE,
)
_ANSWER_IN_PROSE = re.compile(r"\bfinal answer is\b", re.IGNORECASE)
_QUESTION = re.compile(rf"\bquestion(?:[ \t]*\d+)?{_COLON}", re.IGNORECASE)


@dataclass(frozen=True)
class Question:
    text: str


@dataclass(frozen=True)
class Answer:
    text: str
    """All that follows the marker, which may go on to explain or to hedge."""


def without_thinking(text: str) -> str:
    """Drops thinking blocks, one that never closes and one that the prompt opened included."""
    return _OPENED_IN_PROMPT.sub("", _THINKING.sub("", text)).strip()


def without_markup(text: str) -> str:
    return _MARKUP.sub("", text)


@lru_cache(maxsize=4096)
def parse_reply(reply: str) -> Question | Answer | None:
    """None for a reply that does neither. An answer outranks a question, and the last stands."""
    text = without_markup(without_thinking(reply))
    if answers := list(_ANSWER.finditer(text)):
        return Answer(text[answers[-1].end() :].strip())
    if (marker := _QUESTION.search(text)) and (rest := text[marker.end() :].strip()):
        return Question(rest.splitlines()[0].strip())
    if answers := list(_ANSWER_IN_PROSE.finditer(text)):
        return Answer(text[answers[-1].end() :].strip())
    return None
