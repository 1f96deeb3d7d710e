"""What is timed: a model, cases and settings, which every design is given alike."""

import asyncio
import json
import random
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedModel

from benchmarks import shapes
from diagtree.config import Config
from diagtree.data.case import Case
from diagtree.data.readers import read_cases
from diagtree.data.recipes import fetch, read_recipe
from diagtree.env.codec import ChatCodec
from diagtree.env.config import RecordLabConfig
from diagtree.env.environment import begin
from diagtree.env.patients import Chart
from diagtree.inference.endpoint import Message
from diagtree.inference.engines import Request, Sample, Sampler, Tokens
from diagtree.models import loading
from diagtree.models.saving import save_model
from diagtree.ops.compose import compose_settings
from diagtree.rollout.worker import Inputs, RolloutWorker
from diagtree.sft.dialogues import as_chains
from diagtree.sft.teachers import teach
from diagtree.toy.tiny import chat_tokenizer, create_tiny_model
from diagtree.trainer.networks import Networks
from diagtree.trainer.supervised import SupervisedTrainer, fit
from diagtree.utils.concurrency import Runtime

ROOT = Path(__file__).parent.parent
CONF = ROOT / "conf"
_TINY_ROUND = "algorithm=atpo", "train.leaf_budget=8", "train.paths_per_step=64"


def settings(*overrides: str) -> Config:
    return compose_settings(CONF, overrides).config


class Script(ChatCodec):
    """A codec, a sampler and a patient, for a model that has too few layers to hold a dialogue.

    The model really samples each reply, to a set length. What the reply is taken to say, and so
    the shape of the tree, follows from its seed.
    """

    def __init__(self, model: Path, sampler: Sampler, length: int) -> None:
        super().__init__(loading.load_tokenizer(model))
        self._vocabulary = AutoConfig.from_pretrained(model).vocab_size
        self.stop_tokens = frozenset(range(self._vocabulary))
        self._sampler, self._length = sampler, length
        self._seeds: dict[Tokens, int] = {}

    def encode_prompt(self, messages: list[Message]) -> Tokens:
        return tuple(token % self._vocabulary for token in super().encode_prompt(messages))

    def encode_observation(self, text: str, after: Tokens) -> Tokens:
        tokens = super().encode_observation(text, (self._end_of_reply,))
        return tuple(token % self._vocabulary for token in tokens[-shapes.OBSERVATION_TOKENS :])

    def decode_reply(self, tokens: Tokens) -> str:
        seed = self._seeds[tokens]
        return f"Final Answer: {'ABCD'[seed % 4]}" if shapes.answers(seed) else f"Question: {seed}?"

    async def sample(self, request: Request) -> Sample:
        length = shapes.reply_length(self._length, request.seed)
        request = replace(request, max_tokens=length, stop_tokens=frozenset())
        sample = await self._sampler.sample(request)
        # Replies that repeat would be merged, and flatter us.
        assert self._seeds.setdefault(sample.tokens, request.seed) == request.seed
        return sample

    async def load_weights(self, model: PreTrainedModel) -> None:
        await self._sampler.load_weights(model)

    def forget(self) -> None:
        self._sampler.forget()

    async def respond(self, chart: Chart, question: str, seed: int) -> str:
        return random.Random(seed).choice(chart.facts)


@dataclass(frozen=True)
class Workload:
    model: Path
    cases: list[Case]
    config: Config
    reply_length: int | None = None
    """None if the model's own replies are followed."""

    def start_worker(
        self, runtime: Runtime, networks: Networks, sampler: Sampler | None = None
    ) -> RolloutWorker:
        """No exam is ordered, so it has no world model."""
        config = self.config.changed(lab=RecordLabConfig(kind="record"))
        worker = RolloutWorker.start(
            runtime, Inputs(self.model, Path(), self.cases), networks, config
        )
        if self.reply_length is not None:
            script = Script(self.model, sampler or worker.doctor.sampler, self.reply_length)
            worker.doctor = replace(worker.doctor, sampler=script, codec=script)
            worker.env = replace(worker.env, patient=script)
        return worker


def tiny(scratch: Path, *overrides: str) -> Workload:
    """`quick` with questions only, after a shorter SFT."""
    config = settings("profile=quick", "actions=ask", "sft.dialogues=8000", "sft.notes=2000")
    cases = list(islice(read_recipe(CONF / "sets/clinic.yaml").generate("train", 0), 1280))
    if not (folder := scratch / "tiny").exists():
        loading.prepare_torch(config.threads)
        dialogues = asyncio.run(teach(cases, config))
        tokenizer = chat_tokenizer([m for d in dialogues for m in d.messages], config.model)
        model, codec = create_tiny_model(config.model, tokenizer, 1024, 0), ChatCodec(tokenizer)
        trainer = SupervisedTrainer(model, config, config.sft.answer_weight)
        fit(trainer, as_chains(dialogues, codec, config.consult), config.sft, config.seed, "sft")
        save_model(model, tokenizer, folder)
    config = settings("profile=quick", "actions=ask", *_TINY_ROUND, *overrides)
    return Workload(folder, cases[: config.train.cases_per_round], config)


def scale_model(layers: int, folder: Path) -> Path:
    """SmolLM2's first layers, and the same share of its vocabulary: so the output layer keeps its
    share of the work."""
    if not folder.exists():
        loading.prepare_torch(None)
        source = loading.model_folder(settings("profile=smol").model)
        model = AutoModelForCausalLM.from_pretrained(source, dtype="float32")
        vocabulary = model.config.vocab_size * layers // model.config.num_hidden_layers
        model.model.layers, model.config.num_hidden_layers = model.model.layers[:layers], layers
        model.resize_token_embeddings(vocabulary)
        model.model.norm.weight.data.mul_(0.1)  # or, cut short, it only repeats its last token
        save_model(model, loading.load_tokenizer(source), folder)
    return folder


def smol(scratch: Path, layers: int, reply: int, *overrides: str) -> Workload:
    """The MedQA cases whose prompts are nearest 600 tokens, with the instructions in their file."""
    [medqa] = (f for f in read_recipe(CONF / "sets/atpo_tests.yaml").files if f.name == "medqa")
    with (path := fetch(medqa)).open(encoding="utf-8") as lines:
        instructions = json.loads(next(lines))["prompt"][0]["content"]
    config = settings(
        *["profile=smol", "actions=ask", f"max_turns={shapes.MAX_TURNS}", "engine.cache_gb=1.0"],
        *["consult.reply_tokens=256", "consult.context_tokens=4096", "trainer.batch_tokens=8192"],
        *["train.cases_per_round=1", "train.paths_per_step=128", *overrides],
    )
    texts = config.consult.instructions | {"ask": instructions}
    config = config.changed(consult=config.consult.changed(instructions=texts))
    model = scale_model(layers, scratch / f"smol-{layers}")
    codec = ChatCodec(loading.load_tokenizer(model))

    def distance(case: Case) -> int:
        return abs(len(codec.encode_prompt(begin(case, config).messages())) - shapes.PROMPT_TOKENS)

    cases = sorted(read_cases(path), key=distance)[: config.train.cases_per_round]
    if config.algorithm.kind == "atpo":
        config = config.changed(algorithm=config.algorithm.changed(**shapes.BRANCHING))
        config = config.changed(seed=shapes.typical_seed(config, cases[0].id, reply))
    return Workload(model, cases, config, reply)
