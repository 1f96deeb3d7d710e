"""SmolLM2 under llama.cpp's server."""

import asyncio
import json
import socket
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import gguf
import httpx
from safetensors.torch import load_file
from tenacity import retry, stop_after_delay, wait_fixed

from diagtree.inference.engines import Request, Sample, Sampler, Tokens

_GATHERING_SECONDS = 0.005


def write_gguf(folder: Path, path: Path, kind: str = "F32") -> None:
    """A SmolLM2 folder in llama.cpp's format. conda-forge's build has no converter."""
    config = json.loads((folder / "config.json").read_text())
    layers, heads = config["num_hidden_layers"], config["num_attention_heads"]
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(layers)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config.get("rope_parameters", config)["rope_theta"])

    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    kinds = {True: gguf.TokenType.CONTROL, False: gguf.TokenType.NORMAL}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds[token in special] for token in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    half_head, stored = config["hidden_size"] // heads // 2, gguf.GGMLQuantizationType[kind]
    for name, tensor in load_file(folder / "model.safetensors").items():
        values = tensor.float().numpy()
        if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours, not halves
            halves = values.reshape(-1, 2, half_head, values.shape[1])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        new_name = names.get_name(name, try_suffixes=[".weight"])
        if values.ndim == 1:
            writer.add_tensor(new_name, values)
        else:
            writer.add_tensor(new_name, gguf.quantize(values, stored), raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def llama_server(model: Path, *options: str) -> Iterator[str]:
    """Gives its address on loopback, once it answers."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["llama-server", "-m", model, "--host", "127.0.0.1", "--port", str(port), *options]
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen(command) as server:
        try:
            stop = stop_after_delay(300) | (lambda _: server.poll() is not None)
            patiently = retry(stop=stop, wait=wait_fixed(0.5), reraise=True)
            patiently(lambda: httpx.get(f"{url}/health").raise_for_status())()
            yield url
        finally:
            server.terminate()


class LlamaSampler(Sampler):
    """Siblings go in one call, so that the server computes their prompt once. They then share a
    length, and what is sampled beyond a reply's own is counted in the server's favour."""

    def __init__(self, url: str, half_characters: list[int]) -> None:
        """The server fails on a reply that is not UTF-8, so those tokens are never sampled."""
        self._never = [[token, False] for token in half_characters]
        self._client = httpx.AsyncClient(base_url=url, timeout=None)
        self._siblings: dict[Tokens, list[Request]] = defaultdict(list)
        self._calls: dict[Tokens, asyncio.Task[list[Tokens]]] = {}
        self.spare_tokens = 0

    async def sample(self, request: Request) -> Sample:
        siblings = self._siblings[request.prompt]
        if not (place := len(siblings)):
            self._calls[request.prompt] = asyncio.create_task(self._complete(request.prompt))
        siblings.append(request)
        tokens = (await self._calls[request.prompt])[place]
        self.spare_tokens += len(tokens) - request.max_tokens
        return Sample(tokens[: request.max_tokens], (0.0,) * request.max_tokens, 0)

    async def aclose(self) -> None:
        await self._client.aclose()

    async def _complete(self, prompt: Tokens) -> list[Tokens]:
        await asyncio.sleep(_GATHERING_SECONDS)
        requests = self._siblings.pop(prompt)
        body = {
            "prompt": prompt,
            "n_cmpl": len(requests),
            "n_predict": max(request.max_tokens for request in requests),
            "seed": requests[0].seed % 2**31,
            "temperature": requests[0].temperature,
            "samplers": ["temperature"],
            "logit_bias": self._never,
            "ignore_eos": True,
            "return_tokens": True,
            "cache_prompt": True,
        }
        replies = (await self._client.post("/completion", json=body)).raise_for_status().json()
        return [tuple(one["tokens"]) for one in (replies if len(requests) > 1 else [replies])]
