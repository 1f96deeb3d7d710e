"""Showing a case's or a model's text in a terminal."""

import re

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str, indent: int = 0) -> str:
    """With control characters spelt out, so that it cannot send the terminal a command."""
    plain = _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))
    return plain.replace("\n", "\n" + " " * indent)
