"""A small sentence encoder, which says how alike two texts are in meaning."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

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


class Encoder:
    """Texts that are asked for together are encoded together, and only once.

    The model is fetched at once, so that a failure comes before any work, and loaded on first use.
    """

    def __init__(self, copy: str | None) -> None:
        self._folder = find_encoder(copy)
        self._known: LRUCache[str, np.ndarray] = LRUCache(50_000)
        self._batcher = Batcher(self._encode)

    async def embed(self, texts: Sequence[str]) -> np.ndarray:
        """A row of length 1 for each text."""
        if all(text in self._known for text in texts):
            return np.array([self._known[text] for text in texts]).reshape(-1, _WIDTH)
        return await self._batcher.submit(texts)

    async def cosines(self, rows: Sequence[str], columns: Sequence[str]) -> np.ndarray:
        vectors = await self.embed([*rows, *columns])
        return np.asarray(vectors[: len(rows)] @ vectors[len(rows) :].T)

    def _encode(self, jobs: list[Sequence[str]]) -> list[np.ndarray]:
        found = {text: self._known.get(text) for texts in jobs for text in texts}
        if new := [text for text, vector in found.items() if vector is None]:
            model = _load(self._folder)
            vectors = model.encode(new, normalize_embeddings=True, show_progress_bar=False)
            encoded = dict(zip(new, vectors, strict=True))
            self._known.update(encoded)
            found |= encoded
        return [np.array([found[text] for text in texts]) for texts in jobs]
