"""The models that `diagtree evaluate` is given, each with its own address, key and price."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from diagtree.eval.costs import Price
from diagtree.utils.errors import InputError

_NONE = "-"


@dataclass(frozen=True)
class Entrant:
    name: str
    """Its key in the results."""
    model: str
    url: str | None
    revision: str
    key_env: str | None
    price: Price | None


def entrants(
    models: Sequence[str],
    urls: Sequence[str] = (),
    revisions: Sequence[str] = (),
    key_envs: Sequence[str] = (),
    prices: Sequence[str] = (),
) -> list[Entrant]:
    """Each option is given once for all the models, or once for each."""
    if not models:
        raise InputError("--model: name at least one")
    options = {"url": urls, "revision": revisions, "key-env": key_envs, "price": prices}
    columns = [_for_each(option, values, len(models)) for option, values in options.items()]
    found: dict[str, Entrant] = {}
    for model, url, revision, key_env, price in zip(models, *columns, strict=True):
        where = url or revision
        name = f"{model}@{where}" if models.count(model) > 1 and where else model
        if name in found:
            raise InputError(f"--model: {model} is given twice; for that, use --samples")
        cost = _price(price) if price else None
        found[name] = Entrant(name, model, url, revision or "main", key_env, cost)
    return list(found.values())


def _for_each(option: str, values: Sequence[str], models: int) -> list[str | None]:
    if len(values) not in (0, 1, models):
        raise InputError(
            f"--{option}: give it once, or once for each of the {models} models, with {_NONE} for "
            "a model that has none"
        )
    given = [None if value == _NONE else value for value in values or [_NONE]]
    return given * (models // len(given))


def _price(text: str) -> Price:
    try:
        price = Price(*map(float, text.split(",")))
    except (TypeError, ValueError):
        price = None
    if price is None or not all(0 <= one < math.inf for one in price):
        raise InputError("--price: expected those of a million tokens read and written, as 2.5,10")
    return price
