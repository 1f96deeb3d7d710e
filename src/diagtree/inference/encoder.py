"""A small sentence encoder, which says how alike two texts are in meaning."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from cachetools import LRUCache

from diagtree.inference.batcher import Batcher
from diagtree.utils.errors import InputError
from diagtree.utils.files import sha256

NAME = "sentence-transformers/all-MiniLM-L6-v2"
REVISION = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"
_WEIGHTS_SHA256 = "53aa51172d142c89d9012cce15ae4d6cc0ca6895895114379cacb4fab128d9db"
_FILES = ["modules.json", "1_Pooling/config.json", "sentence_bert_config.json", "config.json"]
_FILES += ["tokenizer.json", "tokenizer_config.json", "model.safetensors"]
_WIDTH = 384
_LAST_GREEK_LETTER = "\u03ff"

Encoded = TypeVar("Encoded")


def is_readable(*texts: str) -> bool:
    """The encoder knows English. To it, any two texts in another script look alike."""
    return all(
        letter <= _LAST_GREEK_LETTER for text in texts for letter in text if letter.isalpha()
    )


@cache
def find_encoder(copy: str | None) -> Path:
    """The model's folder: the user's copy, or the hub's. Our weights are fitted to this one."""
    if copy:
        weights = Path(copy, "model.safetensors")
        if not weights.is_file() or sha256(weights) != _WEIGHTS_SHA256:
            raise InputError(f"{copy}: it is not a copy of {NAME}")
        return weights.parent
    from huggingface_hub import hf_hub_download

    try:
        *_, last = (hf_hub_download(NAME, name, revision=REVISION) for name in _FILES)
    except Exception as error:  # the hub's client has no one exception for being unreachable
        raise InputError(
            f"{NAME}, which the semantic judge and patient need, cannot be fetched "
            f"({type(error).__name__}). Give a folder with a copy as judge.encoder and "
            "patient.encoder, or choose judge=lexical patient=facts, which need no model"
        ) from None
    return Path(last).parent


@cache
def _load(folder: Path) -> Any:
    from sentence_transformers import SentenceTransformer

    from diagtree.models.loading import prepare_torch

    prepare_torch(None)
    return SentenceTransformer(str(folder), device="cpu", local_files_only=True)


class EachOnce(Generic[Encoded]):
    """Texts that are asked for together are encoded together, and the latest are remembered."""

    def __init__(self, encode: Callable[[list[str]], Iterable[Encoded]], remembered: int) -> None:
        self._encode, self._known = encode, LRUCache[str, Encoded](remembered)
        self._batcher = Batcher(self._step)

    async def get(self, texts: Sequence[str]) -> list[Encoded]:
        if all(text in self._known for text in texts):
            return [self._known[text] for text in texts]
        return await self._batcher.submit(texts)

    def _step(self, jobs: list[Sequence[str]]) -> list[list[Encoded]]:
        wanted = dict.fromkeys(text for texts in jobs for text in texts)
        found = {text: self._known[text] for text in wanted if text in self._known}
        if new := [text for text in wanted if text not in found]:
            found |= (encoded := dict(zip(new, self._encode(new), strict=True)))
            self._known.update(encoded)
        return [[found[text] for text in texts] for texts in jobs]


class Encoder:
    """The model is fetched at once, so that a failure comes before any work, and loaded on first
    use."""

    def __init__(self, copy: str | None) -> None:
        self._folder = find_encoder(copy)
        self._vectors = EachOnce(self._encode, 50_000)

    async def embed(self, texts: Sequence[str]) -> np.ndarray:
        """A row of length 1 for each text."""
        return np.array(await self._vectors.get(texts)).reshape(-1, _WIDTH)

    async def cosines(self, rows: Sequence[str], columns: Sequence[str]) -> np.ndarray:
        vectors = await self.embed([*rows, *columns])
        return np.asarray(vectors[: len(rows)] @ vectors[len(rows) :].T)

    def _encode(self, texts: list[str]) -> list[np.ndarray]:
        model = _load(self._folder)
        return list(model.encode(texts, normalize_embeddings=True, show_progress_bar=False))
