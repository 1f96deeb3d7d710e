"""Freely nested JSON, as lines of text."""

from collections.abc import Iterator

from pydantic import JsonValue


def label(key: str) -> str:
    return key.replace("_", " ").strip()


def lines(value: JsonValue, path: tuple[str, ...] = ()) -> Iterator[str]:
    """A line for each value that is not empty, after the keys that lead to it."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from lines(inner, (*path, label(key)))
    elif isinstance(value, list):
        for inner in value:
            yield from lines(inner, path)
    elif value is not None and (text := str(value).strip()):
        yield ": ".join([*path, text])


def as_text(value: JsonValue) -> str:
    return "\n".join(lines(value))
