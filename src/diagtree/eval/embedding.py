"""Reports as vectors, for the world model's text metrics."""

from pathlib import Path

import numpy as np
import torch
from sklearn.feature_extraction.text import HashingVectorizer
from transformers import AutoModel, AutoTokenizer

from diagtree.eval.distributions import Embedder
from diagtree.models.config import HubModel
from diagtree.models.loading import device, model_folder, naming

_HASHED_WORDS = 256
_MAX_TOKENS = 512


def make_embedder(name: str | None) -> Embedder:
    """An encoder's mean output, by its folder or hub name. Without one, counts of words."""
    if name is None:
        counter = HashingVectorizer(n_features=_HASHED_WORDS, alternate_sign=False)
        return lambda texts: np.asarray(counter.transform(texts).toarray())
    folder = Path(name)
    if not folder.is_dir():
        folder = model_folder(HubModel(kind="hub", name=name, revision="main"))
    with naming(name):
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        model = AutoModel.from_pretrained(folder, use_safetensors=True, trust_remote_code=False)
    model.to(device())

    @torch.no_grad()
    def embed(text: str) -> np.ndarray:
        tokens = tokenizer(text, truncation=True, max_length=_MAX_TOKENS, return_tensors="pt")
        mean = model(**tokens.to(model.device)).last_hidden_state[0].float().mean(0)
        return torch.nn.functional.normalize(mean, dim=0).cpu().numpy()

    return lambda texts: np.array([embed(text) for text in texts])
