"""Text for the page, with each line stored once: dialogues repeat most of theirs."""

from diagtree.env.actions import responder_of

# Characters of distinct text, for the trees and again for the transcripts. With long replies, one
# tree holds megabytes, and a browser would not open them all.
ROOM = 12_000_000


def responder(observation: str) -> str:
    """Who answered the doctor, by a letter: the lab, the patient, or a notice of the rules."""
    return {"lab": "l", "rules": "n", "patient": "p"}[responder_of(observation)]


class Texts:
    def __init__(self) -> None:
        self._lines: dict[str, int] = {}
        self._texts: dict[tuple[int, ...], int] = {}
        self._size = 0

    @property
    def used(self) -> float:
        """The share of the room."""
        return self._size / ROOM

    def add(self, text: str | None) -> int | None:
        """The number by which the page looks the text up."""
        if text is None:
            return None
        lines = tuple(map(self._add_line, text.split("\n")))
        return self._texts.setdefault(lines, len(self._texts))

    def record(self) -> dict[str, object]:
        return {"lines": list(self._lines), "texts": list(self._texts)}

    def _add_line(self, line: str) -> int:
        if line not in self._lines:
            self._lines[line] = len(self._lines)
            self._size += len(line)
        return self._lines[line]
