"""From settings back to the overrides, and the command, that give them."""

import json
import re
import shlex
from collections.abc import Mapping
from functools import cache
from itertools import takewhile
from typing import Any

import yaml
from hydra.core.override_parser.types import Quote, QuotedString

from diagtree.config import STAGES
from diagtree.ops.compose import Composition, MissingSettingsError, compose_settings, groups_in
from diagtree.ops.layout import CONF, PARAMS
from diagtree.utils.errors import InputError
from diagtree.utils.files import read_text
from diagtree.utils.fingerprint import shipped_stages
from diagtree.utils.settings import flatten

_MOST_STEPS = 8
_NEEDS_NO_QUOTES = re.compile(r"(?!(null|true|false|inf|nan)$)[a-z/][\w./:-]*", re.IGNORECASE)


def lacking(wanted: Mapping[str, Any], composition: Composition) -> dict[str, Any]:
    """The wanted settings that it has another value of, or none."""
    composed = flatten(yaml.safe_load(composition.files[PARAMS]))
    differing = {key: one for key, one in wanted.items() if (key, one) not in composed.items()}
    return {key: value for key, value in differing.items() if not key.startswith("watch.")}


def overrides_for(wanted: Mapping[str, Any]) -> tuple[dict[str, Any], Composition]:
    """To add to those in force. Choices come first, as each brings values of its own."""
    groups, overrides = groups_in(CONF), dict[str, Any]()
    for _ in range(_MOST_STEPS):
        try:
            composition = compose_settings(CONF, overrides)
        except MissingSettingsError as missing:
            overrides |= {key: wanted[key] for key in missing.keys if key in wanted}
            continue
        if not (values := lacking(wanted, composition)):
            return overrides, composition
        named = {key.removesuffix(".kind"): value for key, value in values.items()}
        overrides |= {k: one for k, one in named.items() if one in groups.get(k, [])} or values
    raise InputError("no overrides give them")


def command_for(stage: str) -> str:
    """That makes the stage's outputs again, with the settings that are now in `params.yaml`."""
    try:
        overrides = _in_force(read_text(PARAMS))
    except InputError:  # it was edited into something that `conf/` cannot give
        return f"dvc repro {stage}"
    needed = [*takewhile(lambda one: one != stage, STAGES), stage]
    sections = {"profile", *(key for one in needed for key in shipped_stages()[one]["params"])}
    own = {key: value for key, value in overrides.items() if key.split(".")[0] in sections}
    words = (f"{key}={_typed(value)}" for key, value in own.items())
    return shlex.join(["diagtree", "run", "--until", stage, *words])


@cache
def _in_force(params: str) -> dict[str, Any]:
    _, composition = overrides_for(flatten(yaml.safe_load(params)))
    return {"profile": composition.config.profile} | dict(sorted(composition.overrides.items()))


def _typed(value: Any) -> str:
    """In Hydra's grammar."""
    if isinstance(value, list):
        return f"[{','.join(map(_typed, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{_typed(one)}' for key, one in value.items())}}}"
    if not isinstance(value, str):
        return json.dumps(value)
    is_plain = _NEEDS_NO_QUOTES.fullmatch(value)
    return value if is_plain else QuotedString(value, Quote.double).with_quotes()
