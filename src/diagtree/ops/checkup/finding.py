"""What a check found."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    topic: str
    text: str
    remedy: str = ""
    level: Literal["ok", "warning", "problem"] = "ok"


def warning(topic: str, text: object, remedy: str) -> Finding:
    return Finding(topic, str(text), remedy, "warning")


def problem(topic: str, text: object, remedy: str) -> Finding:
    return Finding(topic, str(text), remedy, "problem")
