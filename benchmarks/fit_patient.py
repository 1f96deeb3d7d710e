"""Fine-tunes the semantic patient's matcher: `python -m benchmarks.fit_patient`.

The questions and paraphrases in `labelled/` are model-written and model-labelled. A sixth of the
cases are not trained on, and give the figures printed here. The held-out questions play no part:
they are written to `outputs/audit/`, for `diagtree audit`.
"""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import ceil

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from benchmarks.fitting import ROOT, Rows, lot, public, rows_of, save, schedule, show, to_fit
from diagtree.env.semantic.matcher import NEVER, Matcher
from diagtree.inference.encoder import find_encoder
from diagtree.models.loading import prepare_torch
from diagtree.trainer.networks import trained_parameters
from diagtree.utils.text import without_bullets

EPOCHS, CASES_A_STEP = 5, 4
RATE, HEAD_RATE = 1.5e-3, 3e-3
TOPICS_A_STEP, NEIGHBOURS, PARAPHRASE_WEIGHT = 9, 24, 0.6


def labelled_questions() -> Rows:
    """Facts are numbered as in MediQ's own files."""
    cases = {(name, c["id"]): c for name, path in public("mediq").items() for c in rows_of(path)}
    rows = rows_of(ROOT / "benchmarks/labelled/questions.jsonl")
    for row in rows:
        case = cases[row["set"], row["case"]]
        row |= {"opening": case["context"][0], "facts": without_bullets(case["facts"])}
    return rows


def scored(matcher: Matcher, cases: Sequence[Rows]) -> Iterator[tuple[Tensor, Tensor]]:
    """For each case, its questions' odds, and which facts answer them."""
    texts = [[c[0]["opening"], *c[0]["facts"], *(row["question"] for row in c)] for c in cases]
    encoded = iter(matcher.encode([text for some in texts for text in some]))
    for rows in cases:
        opening, facts = next(encoded), [next(encoded) for _ in rows[0]["facts"]]
        right = [[at + 1 in row["answering"] for at in range(len(facts))] for row in rows]
        yield matcher([next(encoded) for _ in rows], facts, opening), torch.tensor(right)


class Paraphrases:
    """Findings in a clinician's words and a layman's. Each is set against some that are like it."""

    @torch.no_grad()
    def __init__(self, matcher: Matcher) -> None:
        self._rows = rows_of(ROOT / "benchmarks/labelled/paraphrases.jsonl")
        encoded = matcher.encode([row["facts"][0] for row in self._rows])
        vectors = normalize(torch.stack([tokens.mean(0) for tokens in encoded]), dim=-1)
        self._nearest = (vectors @ vectors.T).topk(NEIGHBOURS).indices.tolist()

    def scored(self, matcher: Matcher, rng: random.Random) -> tuple[Tensor, Tensor]:
        topics = rng.sample(self._nearest, TOPICS_A_STEP)
        places = sorted({at for first, *near in topics for at in [first, *rng.sample(near, 3)]})
        texts = [rng.choice(self._rows[at][key]) for key in ("questions", "facts") for at in places]
        encoded, count = matcher.encode(texts), len(places)
        return matcher(encoded[:count], encoded[count:], None), torch.eye(count).bool()


def surprise(odds: Tensor, answering: Tensor) -> Tensor:
    """The loss: at the choice of a fact or none, and a little at each fact by itself."""
    choices, right = pad(odds, (0, 1)), torch.cat([answering, ~answering.any(1, keepdim=True)], 1)
    chosen = choices.logsumexp(1) - choices.masked_fill(~right, NEVER).logsumexp(1)
    each = nn.BCEWithLogitsLoss(reduction="sum")(odds, answering.float())
    loss: Tensor = chosen.sum() + 0.3 * each
    return loss


def fit(matcher: Matcher, cases: list[Rows], unseen: list[Rows]) -> None:
    rng, paraphrases = random.Random(0), Paraphrases(matcher)
    head = {"params": matcher.parameters(recurse=False), "lr": HEAD_RATE}
    adapters = {"params": trained_parameters(matcher.encoder).values(), "lr": RATE}
    optimizer, steps = torch.optim.AdamW([adapters, head]), EPOCHS * ceil(len(cases) / CASES_A_STEP)
    rates = schedule(optimizer, steps)
    for epoch in range(EPOCHS):
        rng.shuffle(cases)
        for start in range(0, len(cases), CASES_A_STEP):
            losses = [surprise(*one) for one in scored(matcher, cases[start:][:CASES_A_STEP])]
            losses.append(PARAPHRASE_WEIGHT * surprise(*paraphrases.scored(matcher, rng)))
            optimizer.zero_grad()
            torch.stack(losses).sum().backward()
            nn.utils.clip_grad_norm_(matcher.parameters(), 30.0)
            optimizer.step()
            rates.step()
        with torch.no_grad():
            chances = [row.numpy() for odds, _ in scored(matcher, unseen) for row in odds.sigmoid()]
        show(f"epoch {epoch + 1}", chances, [set(row["answering"]) for c in unseen for row in c])


def main() -> None:
    cases = defaultdict(list)
    for row in to_fit("questions", labelled_questions()):
        cases[str((row["set"], row["case"]))].append(row)
    lots = {name: lot(name) % 6 for name in cases}
    prepare_torch(None)
    torch.manual_seed(0)
    matcher = Matcher(find_encoder(None))
    fit(matcher, [cases[c] for c in cases if lots[c]], [cases[c] for c in cases if not lots[c]])
    save(matcher)


if __name__ == "__main__":
    main()
