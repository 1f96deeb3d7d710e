"""The settings of an endpoint."""

import re
from typing import Annotated, Any, Self
from urllib.parse import parse_qs, urlsplit

from pydantic import Field, ValidationError, field_validator

from diagtree.utils.errors import InputError, explain
from diagtree.utils.settings import Count, Natural, NonNegative, Positive, Settings, Text

_SECRET = re.compile("key|token|secret|password|auth|sig|code|credential", re.IGNORECASE)


class Connection(Settings):
    api_key_env: Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]*$")]
    timeout: Positive
    retries: Natural
    concurrency: Count
    thinking: bool | None = None
    extra_body: dict[str, Any] = Field(default_factory=dict)


class EndpointConfig(Connection):
    url: Text
    model: Text
    temperature: NonNegative
    max_tokens: Count

    @classmethod
    def of_options(cls, **values: Any) -> Self:
        """For a command's `--url` and `--model`."""
        try:
            return cls(**values)
        except ValidationError as error:
            raise InputError(f"--{explain(error)}") from None

    @field_validator("url")
    @classmethod
    def _plain_url(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("expected an address such as http://127.0.0.1:8000/v1")
        names = parse_qs(parts.query, keep_blank_values=True)
        if parts.username or parts.password or any(map(_SECRET.search, names)):
            raise ValueError("may hold no password or key; keys come from the environment")
        return url
