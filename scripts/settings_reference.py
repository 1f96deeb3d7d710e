"""Writes docs/settings.md: `python scripts/settings_reference.py`.

Types and ranges come from the pydantic models, and choices and defaults from the package's `conf/`.
A setting's meaning is the comment at the end of its line there, or else the comment above it. The
comment that opens a choice's file describes that option.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any

from diagtree.config import Config
from diagtree.ops.compose import compose_settings
from diagtree.toy.config import TinyModel
from diagtree.utils.files import read_yaml
from diagtree.utils.fingerprint import PACKAGE
from diagtree.utils.settings import flatten

PAGE = Path(__file__).parent.parent / "docs/settings.md"
CONF = PACKAGE / "conf"
DEFAULTS = CONF / "defaults.yaml"
NO_MEANING = "NO MEANING"
INTRODUCTION = """# Settings

<!-- Written by scripts/settings_reference.py. Edit the comments in src/diagtree/conf instead. -->

This page lists every setting. [Run a project](running.md#change-a-setting) shows how to change one,
and `diagtree settings` prints the values that your own project would run with.

A *choice*, such as `algorithm=grpo`, picks one option, and with it a group of settings. A *plain
setting*, such as `train.rounds=50`, is one value. A profile, the choice of actions and the
[tuned values](#tuned-values) may each replace the defaults below. `params.yaml` also holds each
choice's `kind` and a section `watch`, which diagtree fills in.
"""
TUNED = """## Tuned values

These apply when the profile, the actions and the algorithm all match, unless you set the value
yourself. [Results](results.md#how-the-settings-were-tuned) says how they were found.
"""

# A setting that has no line of its own is written as a comment, with a comment of its own.
_LINE = re.compile(r"( *)(?:- |# (?=.*  # ))?(\w+):.*?(?:  # (.*))?")
_TYPES = {
    "integer": "whole number",
    "string": "text",
    "boolean": "`true`, `false`",
    "object": "mapping",
}
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def types_in(schema: dict[str, Any], models: dict[str, Any], key: str) -> Iterator[tuple[str, str]]:
    """Each setting under a JSON schema, once for each thing that it accepts."""
    if reference := schema.get("$ref"):
        yield from types_in(models[reference.split("/")[-1]], models, key)
    elif alternatives := schema.get("anyOf") or schema.get("oneOf"):
        for one in alternatives:
            yield from types_in(one, models, key)
    elif "properties" in schema:
        for name, one in schema["properties"].items():
            yield from types_in(one, models, f"{key}.{name}".lstrip("."))
    elif "propertyNames" in schema:
        for name in schema["propertyNames"]["enum"]:
            yield from types_in(schema["additionalProperties"], models, f"{key}.{name}")
    elif "enum" in schema or "const" in schema:
        yield from ((key, shown(one)) for one in schema.get("enum") or [schema["const"]])
    elif schema["type"] == "null":
        yield key, "`null`"
    else:
        bounds = [f"{sign} {schema[name]:g}" for name, sign in _BOUNDS.items() if name in schema]
        yield key, f"{_TYPES.get(schema['type'], schema['type'])} {' and '.join(bounds)}".strip()


@cache
def types() -> dict[str, str]:
    """Every setting that a user may give."""
    accepted: dict[str, dict[str, None]] = defaultdict(dict)
    for section, model in (("", Config), ("model", TinyModel)):
        schema = model.model_json_schema()
        for key, kind in types_in(schema, schema.get("$defs", {}), section):
            if not (key.startswith("watch.") or key.endswith(".kind")):
                accepted[key][kind] = None
    return {key: ", ".join(kinds) for key, kinds in accepted.items()}


def opening(path: Path) -> list[str]:
    return list(takewhile(lambda line: line.startswith("#"), path.read_text("utf-8").splitlines()))


def description(path: Path) -> str:
    return " ".join(line[2:] for line in opening(path) if "@package" not in line)


@cache
def comments(path: Path) -> dict[str, str]:
    """By key, in the file's order. A key without one has an empty string."""
    found: dict[str, str] = {}
    keys: list[str] = []
    above: list[str] = []
    for line in path.read_text("utf-8").splitlines()[len(opening(path)) :]:
        if match := _LINE.fullmatch(line):
            keys[len(match[1]) // 2 :] = [match[2]]
            found[".".join(keys)] = match[3] or " ".join(above)
        is_comment = not match and line.lstrip().startswith("#")
        above = [*above, line.lstrip("# ")] if is_comment else []
    return found


def values(path: Path) -> dict[str, Any]:
    """With the choices that the file makes, and the values of any file that it includes."""
    document, found = read_yaml(path), {}
    for entry in document.pop("defaults", []):
        if isinstance(entry, dict):
            found |= {key.removeprefix("override /"): option for key, option in entry.items()}
        elif entry != "_self_":
            found |= values(path.with_stem(entry))
    return found | flatten(document) | {key: {} for key in empty_mappings(document)}


def empty_mappings(section: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in section.items():
        if isinstance(value, dict):
            yield from empty_mappings(value, f"{prefix}{key}.") if value else [prefix + key]


def shown(value: Any) -> str:
    if value == "???":
        return "required"
    if isinstance(value, str) and "\n" in value:
        return "[below](#the-default-prompts)"
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:].removesuffix('.')}." if text else NO_MEANING


def table(titles: list[str], rows: Iterable[list[str]]) -> str:
    lines = [titles, ["---"] * len(titles), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def by_option(texts: dict[str, str], *, always: bool = False) -> str:
    """Each different text, and the options that have it."""
    options = defaultdict(list)
    for option, text in texts.items():
        options[text].append(option)
    if len(options) == 1 and not always:
        return next(iter(options))
    return "<br>".join(f"{text} ({', '.join(names)})" for text, names in options.items())


def assignments(settings: dict[str, Any]) -> str:
    written = {key: shown(value).strip("`") for key, value in settings.items()}
    return ", ".join(
        f"`{key}={text}`".replace("=required`", "` (required)") for key, text in written.items()
    )


def choice(group: str) -> Iterator[str]:
    files = {path.stem: path for path in sorted((CONF / group).glob("*.yaml"))}
    meaning = sentence(comments(DEFAULTS)[f"defaults.{group}"])
    yield f"### `{group}`\n\n{meaning} The default is `{values(DEFAULTS)[group]}`.\n"
    options = {name: [f"`{name}`", sentence(description(path))] for name, path in files.items()}
    keys = [key.partition(".")[2] for key in types() if key.startswith(f"{group}.")]
    if not keys:  # its options set other groups' settings
        for name, row in options.items():
            row.append(assignments({k: v for k, v in values(files[name]).items() if k != group}))
        yield table(["option", "is", "sets"], options.values())
        return
    yield table(["option", "is"], options.values())
    rows, given = [], {name: values(path) for name, path in files.items()}
    order = [key for path in files.values() for key in comments(path)]
    for key in sorted(keys, key=[*order, *keys].index):
        defaults = {name: shown(one[key]) for name, one in given.items() if key in one}
        meanings = {n: sentence(c) for n, path in files.items() if (c := comments(path).get(key))}
        default = by_option(defaults, always=len(defaults) < len(files)) or "`null`"
        meaning = by_option(meanings) or NO_MEANING
        rows.append([f"`{group}.{key}`", types()[f"{group}.{key}"], default, meaning])
    yield table(["setting", "accepts", "default (under these options)", "meaning"], rows)


def plain_settings(groups: list[str]) -> Iterator[str]:
    written, meanings = values(DEFAULTS), comments(DEFAULTS)
    composed = compose_settings(None, [])
    in_force = flatten(composed.config.model_dump())
    sections = defaultdict(list)
    for key in sorted(types(), key=[*written, *types()].index):
        if key.split(".")[0] not in groups:
            default = shown(written.get(key))
            if "tuned/" in composed.sources.get(key, "") and in_force[key] != written[key]:
                default += f", tuned to {shown(in_force[key])} for the default run"
            row = [f"`{key}`", types()[key], default, sentence(meanings.get(key, ""))]
            sections[key.split(".")[0] if "." in key else ""].append(row)
    for name, rows in sections.items():
        yield f"### `{name}`\n\n{sentence(meanings[name])}\n" if name else "### General\n"
        yield table(["setting", "accepts", "default", "meaning"], rows)
    yield "### The default prompts\n"
    for key, value in written.items():
        if isinstance(value, str) and "\n" in value:
            yield f"`{key}`:\n\n```text\n{value}\n```\n"


def reference() -> str:
    listed = [key.split(".")[1] for key in comments(DEFAULTS) if key.startswith("defaults.")]
    groups = sorted(listed, key=lambda group: (group != "profile", group))
    tuned = [
        [*(f"`{part}`" for part in path.stem.split("-")), assignments(values(path))]
        for path in sorted((CONF / "tuned").glob("*.yaml"))
    ]
    parts = [
        INTRODUCTION,
        "## Choices\n",
        *(part for group in groups for part in choice(group)),
        "## Plain settings\n",
        *plain_settings(groups),
        TUNED,
        table(["profile", "actions", "algorithm", "sets"], tuned),
    ]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
