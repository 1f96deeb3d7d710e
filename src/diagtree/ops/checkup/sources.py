"""Checks of the cases, the user's own parts, the LLM endpoints and the servers."""

import asyncio
import os
from collections.abc import Collection, Iterator
from contextlib import aclosing
from dataclasses import replace
from pathlib import Path

import httpx

from diagtree.config import Config
from diagtree.data.splits import gather_splits
from diagtree.inference.config import EndpointConfig
from diagtree.inference.endpoint import Endpoint, Message
from diagtree.ops.checkup.finding import Finding, problem, warning
from diagtree.ops.inputs import check_data_files, check_own_parts
from diagtree.ops.layout import CONF, PACKAGE, is_project
from diagtree.ops.prefect_server import users_server
from diagtree.utils.errors import DiagtreeError, InputError, OutageError

_WAIT_SECONDS = 20


def check_files(config: Config, unset: Collection[str]) -> Iterator[Finding]:
    if not any(key.endswith((".path", "._target_")) for key in unset):
        try:
            check_own_parts(config)
        except InputError as error:
            yield problem("settings", error, "mend that, or change the setting")
    if not any(key.startswith("data.") for key in unset):
        yield from _check_cases(config if is_project() else _with_shipped_sets(config))


def _with_shipped_sets(config: Config) -> Config:
    paths = {split: Path(getattr(config.data, split)) for split in ("train", "valid", "test")}
    shipped = {split: str(PACKAGE / p) for split, p in paths.items() if p.is_relative_to(CONF)}
    return config.model_copy(update={"data": config.data.model_copy(update=shipped)})


def _check_cases(config: Config) -> Iterator[Finding]:
    """Public sets are downloaded, into the cache that a run uses."""
    from diagtree.data.validation import validate

    try:
        check_data_files(config)
        splits = gather_splits(config.data)
        sets = [[splits.train], [splits.valid], splits.tests]
        found = validate(sets, allow_overlap=config.validation.allow_overlap)
        replace(found, tolerated=[], leaks=[]).report()
    except OutageError as error:
        yield problem("data", error, "or check the network")
    except InputError as error:
        yield problem("data", error, "mend the file, or give another as data.train or data.test")
    else:
        train, valid, test = (sum(len(one.drafts) for one in split) for split in sets)
        yield Finding("data", f"{train:,} training, {valid:,} validation and {test:,} test cases")
        if found.leaks:
            text = f"{len(found.leaks)} cases give their diagnosis away, such as {found.leaks[0]}"
            yield warning("data", text, "reword them, or expect flattering scores")


def check_endpoints(config: Config, unset: Collection[str]) -> Iterator[Finding]:
    """Each is sent one short request, with no case in it."""
    for role, section in config:
        if isinstance(section, EndpointConfig) and not any(k.startswith(role) for k in unset):
            try:
                asyncio.run(_greet(section))
            except DiagtreeError as error:
                key = section.api_key_env
                has_key = f"${key} is {'set' if os.environ.get(key) else 'not set'}"
                remedy = f"start the server, or check {role}.url and {role}.model; {has_key}"
                yield problem(role, error, remedy)
            else:
                yield Finding(role, f"{section.model} answers at {section.url}")


async def _greet(config: EndpointConfig) -> None:
    brief = {"retries": 0, "timeout": min(config.timeout, _WAIT_SECONDS), "max_tokens": 16}
    async with aclosing(Endpoint(config.model_copy(update=brief))) as endpoint:
        if getattr(config, "kind", None) == "completions":
            await endpoint.continue_text("One, two, three,", "<stop>", 0)
        else:
            await endpoint.chat([Message(role="user", content="Hello.")], 0, lambda reply: reply)


def check_servers() -> Iterator[Finding]:
    """No address is shown, as it may hold a password."""
    servers = {
        "MLflow": ("MLFLOW_TRACKING_URI", os.environ.get("MLFLOW_TRACKING_URI"), warning),
        "Prefect": ("PREFECT_API_URL", users_server(), problem),
    }
    for name, (variable, url, failure) in servers.items():
        if not (url and url.startswith("http")):
            yield Finding(name, f"the store in {variable}, not checked" if url else "local")
            continue
        try:
            answer = httpx.get(f"{url.rstrip('/')}/health", timeout=_WAIT_SECONDS)
            cause = answer.is_server_error and f"HTTP {answer.status_code}"
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            cause = type(error).__name__
        if cause:
            text = f"the server in {variable} does not answer ({cause})"
            yield failure(name, text, f"start it, or unset {variable} to use a local one")
        else:
            yield Finding(name, f"the server in {variable} answers")
