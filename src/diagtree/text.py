"""When two pieces of text count as the same."""

import unicodedata
from functools import lru_cache

_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")


@lru_cache(maxsize=65536)
def fold(text: str) -> str:
    """Text without its letter case, spacing or final full stop. Signs stay: CD4+ is not CD4-."""
    plain = unicodedata.normalize("NFKC", text).casefold().translate(_QUOTES)
    return " ".join(plain.split()).rstrip(".。 ")
