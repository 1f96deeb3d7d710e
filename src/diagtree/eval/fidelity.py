"""How well a simulator makes up held-out records, beside a baseline that ignores the patient."""

import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.feature_extraction.text import HashingVectorizer
from transformers import AutoModel, AutoTokenizer

from diagtree.data.case import Case, Exam
from diagtree.data.names import Names
from diagtree.env.judges import Judge
from diagtree.env.lab import NOTHING_REPORTED, Simulator
from diagtree.env.treatments import entry_of
from diagtree.env.world_text import in_time_order
from diagtree.eval.config import FidelityConfig
from diagtree.eval.distributions import Embedder, Pair, numeric_metrics, text_metrics
from diagtree.eval.intervals import of_means, share
from diagtree.eval.outcome_fidelity import foresee, outcome_scores
from diagtree.models.config import HubModel
from diagtree.models.loading import device, model_folder, naming
from diagtree.utils.concurrency import gather_all, run_each
from diagtree.utils.seeds import derive_seed

_HASHED_WORDS = 256
_MAX_TOKENS = 512


@dataclass(frozen=True)
class Fidelity:
    metrics: dict[str, Any]
    samples: list[dict[str, Any]]
    """The simulator's chains, beside the real results."""


@dataclass(frozen=True)
class Imitation:
    case: Case
    chain: list[Pair]
    """Each result generated after the simulator's own earlier ones."""
    similarities: list[float]
    """Of each result generated after the true earlier ones."""
    consistent: bool


class PatientBlind(Simulator):
    """Gives a training result of the same exam or, for an exam that it has not met, of any."""

    name = "baseline"
    use_record = False

    def __init__(self, cases: Sequence[Case], names: Names) -> None:
        self._names = names
        self._any = [exam.result for case in cases for exam in case.exams] or [NOTHING_REPORTED]
        self._by_exam = defaultdict(list)
        for case in cases:
            for exam in (*case.exams, *map(entry_of, case.treatment_effects)):
                self._by_exam[names.exam_key(exam.name)].append(exam.result)

    async def simulate(self, case: Case, known: Sequence[Exam], exam: str, seed: int) -> str:
        return random.Random(seed).choice(self._by_exam.get(self._names.exam_key(exam), self._any))


async def try_on(case: Case, simulator: Simulator, judge: Judge, seed: int) -> Imitation:
    real = in_time_order(case, seed)

    async def draw(known: Sequence[Exam], purpose: str) -> Exam:
        name = real[len(known)].name
        own_seed = derive_seed(seed, purpose, case.id, len(known))
        return Exam(name=name, result=await simulator.simulate(case, known, name, own_seed))

    async def step(place: int) -> float:
        return await judge.similarity(await draw(real[:place], "step"), real[place])

    similarities = await gather_all(map(step, range(len(real))))
    chain: list[Exam] = []
    for _ in real:
        chain.append(await draw(chain, "chain"))
    pairs = [Pair(case.truth, *sides) for sides in zip(real, chain, strict=True)]
    return Imitation(case, pairs, similarities, await judge.consistent(case, chain, real))


def _summary(
    imitations: Sequence[Imitation], names: Names, embed: Callable[[Sequence[str]], np.ndarray]
) -> dict[str, Any]:
    pairs = [pair for imitation in imitations for pair in imitation.chain]
    totals = [sum(imitation.similarities) for imitation in imitations]
    return {
        "cases": len(imitations),
        "results": len(pairs),
        **of_means("step_similarity", np.divide, totals, [len(t.similarities) for t in imitations]),
        **share("chain_consistency", [imitation.consistent for imitation in imitations]),
        **share("leak_rate", [names.reveals(p.generated.result, p.diagnosis) for p in pairs]),
        **share("real_leak_rate", [names.reveals(p.real.result, p.diagnosis) for p in pairs]),
        **numeric_metrics(pairs),
        **text_metrics(pairs, embed),
    }


async def score_fidelity(
    simulator: Simulator,
    held_out: Sequence[Case],
    training: Sequence[Case],
    judge: Judge,
    config: FidelityConfig,
    seed: int,
) -> Fidelity:
    metrics: dict[str, Any] = {"lab": simulator.name, "judge": judge.name}
    metrics["embedder"] = config.embedder or "word counts"
    embed, lines = make_embedder(config.embedder), dict[str, list[Imitation]]()
    examined = [case for case in held_out if case.exams]
    treated = [case for case in held_out if case.treatment_effects]
    blind = PatientBlind(training, judge.names)
    for name, tried in {"world_model": simulator, "baseline": blind}.items():
        label, scores = f"fidelity of {tried.name}", {"cases": len(treated)}
        if examined:
            trying = partial(try_on, simulator=tried, judge=judge, seed=seed)
            lines[name] = await run_each(trying, examined, label, config)
            scores = _summary(lines[name], judge.names, embed)
            scores["failed"] = len(examined) - len(lines[name])
        if treated:
            foreseeing = partial(foresee, simulator=tried, judge=judge, seed=seed)
            scores |= outcome_scores(await run_each(foreseeing, treated, label, config))
        metrics[name] = scores
    samples = [
        {
            "case": imitation.case.id,
            "diagnosis": pair.diagnosis,
            "exam": pair.real.name,
            "real": pair.real.result,
            "generated": pair.generated.result,
        }
        for imitation in lines.get("world_model", [])
        for pair in imitation.chain
    ]
    return Fidelity(metrics, samples)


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
