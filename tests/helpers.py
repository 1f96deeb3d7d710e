"""Builders and plain reference implementations that the tests share."""

import json
import os
import random
import threading
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from diagtree.cases.case import Case
from diagtree.rl.tree import Node, Tree

ROOT = Path(__file__).parent.parent
VOCABULARY = 96
RECORD = {
    "id": "c1",
    "opening": "A 58-year-old man has chest pain.",
    "question": "What is the diagnosis?",
    "options": {"A": "Angina", "B": "Reflux"},
    "answer": "A",
    "facts": ["The pain comes on exertion.", "He denies having a fever."],
}
CASE = Case(**RECORD)


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@cache
def make_config(*overrides):
    from diagtree.project.compose import compose_settings

    return compose_settings(ROOT / "conf", ["profile=quick", *overrides]).config


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def random_model(model_type, seed=0, **changes):
    """With transformers' own attention, so that it can serve as the reference."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    sizes = {
        "vocab_size": VOCABULARY,
        "hidden_size": 128,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 32,
        "max_position_embeddings": 1024,
        "tie_word_embeddings": True,
        "initializer_range": 0.08,
    }
    torch.manual_seed(seed)
    config = AutoConfig.for_model(model_type, **sizes | changes)
    return AutoModelForCausalLM.from_config(config).eval()


def weights(model):
    import torch

    return torch.cat([parameter.detach().flatten() for parameter in model.parameters()])


def count_tokens(model):
    counts = []
    model.get_input_embeddings().register_forward_hook(
        lambda _, inputs, __: counts.append(inputs[0].numel())
    )
    return counts


def plain_logprobs(model, prompt, reply, temperature=1.0):
    """One ordinary forward pass over one whole sequence."""
    import torch

    logits = model(torch.tensor([[*prompt, *reply]])).logits[0, len(prompt) - 1 : -1]
    return (logits / temperature).log_softmax(-1)[range(len(reply)), list(reply)]


def plain_value(model, context, value_tokens=5):
    import torch

    return model(torch.tensor([context])).logits[0, -value_tokens:, 0].mean()


def random_tree(seed, prompt_tokens=12, depth=3):
    """A finished tree with random tokens, values and rewards, and some pruned candidates."""
    rng = random.Random(seed)

    def tokens(most):
        return tuple(rng.randrange(VOCABULARY) for _ in range(rng.randint(1, most)))

    def expand(node, levels):
        for _ in range(rng.choice([1, 2, 3])):
            child = Node(reply_tokens=tokens(6), terminal=levels == 1 or rng.random() < 0.3)
            child.logprobs = (0.0,) * len(child.reply_tokens)
            child.kept = not node.children or rng.random() < 0.8
            if child.terminal:
                child.reward = rng.choice([3.0, 0.0, -1.0])
            else:
                child.observation_tokens, child.value = tokens(7), rng.uniform(-1, 3)
                if child.kept:
                    expand(child, levels - 1)
            node.children.append(child)

    root = Node(observation_tokens=(1, 2, 3, *tokens(prompt_tokens)), value=rng.uniform(-1, 3))
    expand(root, depth)
    return Tree(f"case-{seed}", root)


def paths(tree):
    """Each kept path, as a list of nodes from the root."""

    def below(node):
        return [[node, *rest] for child in node.kept_children for rest in below(child)] or [[node]]

    return below(tree.root)


def tokens_of(nodes):
    return [token for node in nodes for token in node.reply_tokens + node.observation_tokens]


class ScriptedServer(ThreadingHTTPServer):
    """A chat endpoint on loopback. `reply` maps a request to text or (status, body, headers)."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.keys = [], []
        self.reply = lambda request: "Yes."

    def script(self, *replies):
        remaining = list(replies)
        self.reply = lambda request: remaining.pop(0)

    def overrides(self, role, **settings):
        settings = {"url": self.url, "model": "remote", **settings}
        return [f"{role}=llm", *(f"{role}.{key}={value}" for key, value in settings.items())]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        """A client that timed out has hung up, as the test meant it to."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.keys.append(self.headers["Authorization"])
        reply = self.server.reply(request) if self.path == "/v1/chat/completions" else (404, "", {})
        if isinstance(reply, str):
            reply = 200, json.dumps({"choices": [{"message": {"content": reply}}]}), {}
        status, body, headers = reply
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        """Keeps the tests' output clean."""
