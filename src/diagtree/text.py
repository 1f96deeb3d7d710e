"""When two pieces of text count as the same."""

import unicodedata
from functools import lru_cache


@lru_cache(maxsize=65536)
def fold(text: str) -> str:
    """Text without its letter case, spacing or final full stop. Signs stay: CD4+ is not CD4-."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".。 ")
