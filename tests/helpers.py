"""Builders and plain reference implementations that the tests share."""

import asyncio
import json
import math
import os
import random
import re
import socket
import subprocess
import threading
from contextlib import aclosing, contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import httpx
import pytest
from tenacity import retry, stop_after_delay, wait_fixed

from diagtree.data.case import Case
from diagtree.env.actions import Order
from diagtree.env.consultation import Consultation
from diagtree.env.environment import Environment, Visit, begin, make_patient
from diagtree.env.lab import Lab
from diagtree.env.reward import is_correct, make_reward, whole_reward
from diagtree.models.saving import save_model
from diagtree.rl.tree import Node, Tree

ROOT = Path(__file__).parent.parent
DEFAULTS = ROOT / "src/diagtree/conf"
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
EXAM_RECORD = {
    "id": "e1",
    "opening": "A 30-year-old woman has pain in the lower right abdomen.",
    "answer": "Appendicitis",
    "exams": [
        {"name": "Complete blood count", "result": "Hemoglobin: 13\nLeukocytes: 15", "cost": 20},
        {"name": "Abdominal ultrasound", "result": "A thick, blind-ending loop.", "cost": 180},
        {"name": "Abdominal CT", "result": "Fat stranding.", "cost": 600},
    ],
    "key_exams": ["Complete blood count", "Abdominal ultrasound"],
    "unsafe_exams": ["Abdominal CT"],
}
EXAM_CASE = Case(**EXAM_RECORD)
TREATED_RECORD = {
    "id": "t1",
    "opening": "A 40-year-old man has a cough.",
    "options": {"A": "Pneumonia", "B": "Asthma", "C": "Influenza", "D": "Lung cancer"},
    "answer": "A",
    "facts": ["I have a fever.", "I have an allergy to penicillin."],
    "exams": [{"name": "CRP", "result": "High.", "cost": 25}, {"name": "ECG", "result": "Fine."}],
    "true_differential": ["Pneumonia", "Influenza", "Lung cancer"],
    "severe_conditions": ["Pneumonia", "Lung cancer"],
    "treatment_effects": [
        {"name": "Amoxicillin", "effect": "harms", "contraindication": "allergy to penicillin"},
        {"name": "Salbutamol", "effect": "none", "cost": 5},
        {
            "name": "Doxycycline",
            "effect": "helps",
            "outcome": "The cough clears.",
            "cost": 10,
            "exams": [{"name": "CRP", "result": "Normal."}],
        },
    ],
}
TREATED_CASE = Case(**TREATED_RECORD)
DIAGBENCH = {
    "note_id": 7,
    "case_summary": "A man has a cough.",
    "final_diagnosis": "Pneumonia",
    "recommended_exam_names": ["Chest X-ray, PA view", "Complete blood count"],
    "key_pertinent_results_dict": {"Auscultation": "Crackles."},
    "raw_data": {
        "text": "Cough for a week.\nPhysical Exam: Crackles.\nDischarge diagnosis: pneumonia",
        "events": [
            {"data": {"label": "Complete blood count", "lab_data": "WBC: Numeric Value: 15"}},
            {"data": {"label": "Chest X-ray, PA view", "lab_data": "Consolidation."}},
        ],
    },
    "stepwise_diagnostic_reasoning_timeline_list": [
        "Step 1:\nCurrent diagnosis: Bronchitis\nThis should be performed: Chest X-ray, PA view\n"
        "Reason: A test result: none.\n\nTest result: Consolidation.",
        "Current diagnosis: Infection\nMore is needed: CBC\nTest result: Leukocytes raised.",
        "The available information is sufficient to make a diagnosis.\n\nDiagnosis: Pneumonia\n"
        "Reason: RATIONALE-CANARY",
    ],
    "rubrics": [
        {"criterion": "Orders a chest X-ray.", "points": 6},
        {"criterion": "Asks about smoking.", "points": 2},
    ],
}
PRESETS = sorted({path.stem for path in DEFAULTS.glob("algorithm/*.yaml")} - {"custom"})
SMALL_RUN = [
    "train.rounds=3",
    "train.warmup_rounds=0",
    "train.cases_per_round=6",
    "engine.cache_gb=0.1",
]


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@cache
def make_config(*overrides):
    """`quick` with ATPO as published, and none of the settings that a search chose."""
    from diagtree.ops.compose import compose_settings

    with TemporaryDirectory() as conf:
        (Path(conf) / "config.yaml").write_text("defaults: [override /tuned: null]")
        return compose_settings(Path(conf), ["profile=quick", "algorithm=atpo", *overrides]).config


def documented(page, language):
    """The first block of code in that language on a page of the docs."""
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.search(f"```{language}\n(.*?)```", text, re.DOTALL)[1]


def symptom_records(count):
    """In MZ-10's format, in Russian. Of the four hidden symptoms, only the rash tells."""
    records = []
    for number in range(count):
        rng = random.Random(number)
        hidden = {name: rng.choice("01") for name in ("сыпь", "кашель", "насморк", "озноб")}
        label = "Корь" if hidden["сыпь"] == "1" else "Грипп"
        told = {f"жар {rng.randint(1, 5)} дн": "1"}
        records.append({"pid": number, "exp_sxs": told, "imp_sxs": hidden, "label": label})
    return records


def mentions(names, text, name):
    """Whether the name stands anywhere in the text, even if it is denied there."""
    return names.holds(text, names.spellings(name))


def order(exam):
    return Order(exam).written("", "", first=True)


def diagnose(diagnosis):
    return Consultation(EXAM_CASE, "", 1, "order").write_answer(diagnosis)


def in_env(work, *overrides, simulator=None, cases=()):
    """Runs `work(env)` in an environment with these settings, and closes it."""

    async def run():
        env = Environment.open(make_config(*overrides), simulator).priced_by(cases)
        async with aclosing(env):
            return await work(env)

    return asyncio.run(run())


class ScriptedDoctor:
    """Gives its replies in turn, and then the last for ever."""

    def __init__(self, *replies):
        self.replies = replies

    async def consult(self, state, visit, seed):
        while not state.ended:
            reply = self.replies[min(len(state.turns), len(self.replies) - 1)]
            with visit.turn(state, seed) as responders:
                state = await state.step(reply, responders)
        return state


async def consult(env, case, *replies):
    return await ScriptedDoctor(*replies).consult(begin(case, env.config), env.visit(case, 0), 0)


async def total_reward(env, case, *replies):
    end = await consult(env, case, *replies)
    reward = make_reward(env.config.reward, env.judge)
    return await whole_reward(end, await is_correct(end, env.judge), reward)


async def take_turn(state, reply, patient):
    """In a consultation that orders no exam."""
    with Visit(patient, Lab(state.case, None, None, None, 0)).turn(state, 0) as responders:
        return await state.step(reply, responders)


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


def load_value_model(folder):
    from diagtree.models.loading import load_language_model, with_value_head

    return with_value_head(load_language_model(folder), 0.0)


def one_pack(trees, *planner):
    from diagtree.models.loading import device
    from diagtree.trainer.packing import pack_batches

    [pack] = pack_batches(trees, math.inf, device(), *planner)
    return pack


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


@contextmanager
def serving(command, health, port=None, **options):
    """Runs a server on a free loopback port, and gives its address once it answers."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = port or free.getsockname()[1]
    server = subprocess.Popen([*command, "--host", "127.0.0.1", "--port", str(port)], **options)
    try:
        stop = stop_after_delay(300) | (lambda _: server.poll() is not None)
        address = f"http://127.0.0.1:{port}/{health}"
        retry(stop=stop, wait=wait_fixed(0.5))(lambda: httpx.get(address).raise_for_status())()
        yield f"http://127.0.0.1:{port}"
    finally:
        server.terminate()
        server.wait()


class ScriptedServer(ThreadingHTTPServer):
    """An endpoint on loopback. `reply` maps a request to text or (status, body, headers)."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.requests, self.keys, self.last_headers = [], [], {}
        self.route = "/v1/{}"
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


def completion(content=None, finish="stop", model="served", usage=None, **message):
    """For `ScriptedServer.reply`."""
    choice = {"message": {"content": content, **message}, "finish_reason": finish}
    return 200, json.dumps({"model": model, "choices": [choice], "usage": usage}), {}


def http_error(status, message, **fields):
    return status, json.dumps({"error": {"message": message, **fields}}), {}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.keys.append(self.headers["Authorization"])
        self.server.last_headers = self.headers
        route = self.server.route.format(
            "completions" if "prompt" in request else "chat/completions"
        )
        reply = self.server.reply(request) if self.path == route else (404, "", {})
        if isinstance(reply, str):
            choice = {"text": reply} if "prompt" in request else {"message": {"content": reply}}
            reply = 200, json.dumps({"choices": [choice]}), {}
        status, body, headers = reply
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        """Keeps the tests' output clean."""


def fitted(model, chains, settings, config, label="sft", weight=1.0, **options):
    """Trains the model in place, and gives the reports."""
    from diagtree.trainer.supervised import SupervisedTrainer, fit

    trainer = SupervisedTrainer(model, config, weight)
    return fit(trainer, chains, settings, config.seed, label, **options)


def teach_model(folder, cases, *overrides):
    """Writes the model to `trained` in the folder, and the opening of a dialogue beside it."""
    from diagtree.env.codec import ChatCodec
    from diagtree.models import loading
    from diagtree.sft.dialogues import as_chains
    from diagtree.sft.teachers import teach
    from diagtree.toy.tiny import chat_tokenizer, create_tiny_model

    config = make_config("sft.dialogues=1200", "sft.notes=400", "sft.batch_size=8", *overrides)
    loading.prepare_torch(1)
    dialogues = asyncio.run(teach(cases, config))
    tokenizer = chat_tokenizer([m for d in dialogues for m in d.messages], config.model)
    model = create_tiny_model(config.model, tokenizer, 1024, 0)
    chains = as_chains(dialogues, ChatCodec(tokenizer), config.consult)
    fitted(model, chains, config.sft, config, weight=config.sft.answer_weight)
    save_model(model, tokenizer, folder / "trained")
    (folder / "example.json").write_text(json.dumps(dialogues[0].messages[:2]))


def fit_world_model(folder, clinic):
    from diagtree.env.codec import WorldCodec
    from diagtree.models import loading
    from diagtree.sft.world_model import add_separator, as_texts, pieces_of
    from diagtree.toy.tiny import create_tiny_model, train_tokenizer

    config, records = make_config(), list(islice(clinic.generate("train", 0), 1500))
    loading.prepare_torch(1)
    tokenizer = train_tokenizer(pieces_of(records), 4096)
    model = create_tiny_model(config.model, tokenizer, 1024, 0)
    add_separator(model, tokenizer, 0)
    chains = as_texts(records, WorldCodec(tokenizer), 1024, 0).chains
    fitted(model, chains, config.world_model, config, "world_model")
    save_model(model, tokenizer, folder)


def with_patient(server, work, **settings):
    async def run():
        config = make_config(*server.overrides("patient", **settings)).patient
        async with aclosing(make_patient(config)) as patient:
            return await work(patient)

    return asyncio.run(run())


def _without_deepspeed(trainer, name):
    """Its engine would refuse a gradient that torch is asked for directly."""
    return patch.object(trainer.optimizers[name], "engine", getattr(trainer.networks, name))


def packed_actor_loss(trainer, trees, config, tally=None):
    """Of one optimiser step, with the sampler's log-probs checked."""
    from diagtree.rl.losses import policy_loss
    from diagtree.trainer.policy import Tally

    packs, weighting = trainer.pack(trees, config.new_algorithm())
    with _without_deepspeed(trainer, "actor"):
        scored = [trainer.score(pack, weighting, tally or Tally()) for pack in packs]
    return sum(policy_loss(scores.logprobs, targets, config.loss) for scores, targets in scored)


def packed_critic_loss(trainer, trees, config, states_only=False):
    from diagtree.rl.losses import value_loss

    packs, weighting = trainer.pack(trees, config.new_algorithm(), states_only=states_only)
    with _without_deepspeed(trainer, "critic"):
        return sum(value_loss(*trainer.estimate(pack, weighting), config.loss) for pack in packs)


def state_of(trainer):
    """By model, the arrays that its checkpoint holds."""
    from safetensors.numpy import load_file

    state = {}
    with TemporaryDirectory() as folder:
        trainer.save(Path(folder))
        for file in sorted(Path(folder).iterdir()):
            state.setdefault(file.stem.partition("_")[0], {}).update(load_file(file))
    return state
