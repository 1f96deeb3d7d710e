"""The settings of an endpoint."""

from typing import Annotated
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from diagtree.utils.settings import Count, Natural, NonNegative, Positive, Settings, Text


class Connection(Settings):
    api_key_env: Annotated[str, Field(pattern=r"^[A-Z_][A-Z0-9_]*$")]
    timeout: Positive
    retries: Natural
    concurrency: Count


class EndpointConfig(Connection):
    url: Text
    model: Text
    temperature: NonNegative
    max_tokens: Count

    @field_validator("url")
    @classmethod
    def _plain_url(cls, url: str) -> str:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("expected an address such as http://127.0.0.1:8000/v1")
        if parts.username or parts.password or parts.query:
            raise ValueError("may hold no password or query; keys come from the environment")
        return url
