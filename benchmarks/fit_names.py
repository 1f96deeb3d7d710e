"""Fine-tunes the encoder of names: `python -m benchmarks.fit_names`.

`labelled/families.jsonl` is model-written. A family is a few diagnoses, or exams, that look alike
and differ, each with its synonyms. An eighth of the families are not trained on.
"""

import random
from math import ceil

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from benchmarks.fitting import ROOT, Rows, lot, rows_of, save, schedule
from diagtree.env.semantic.adapted import NameEncoder
from diagtree.inference.encoder import find_encoder
from diagtree.models.loading import prepare_torch
from diagtree.trainer.networks import trained_parameters

EPOCHS, FAMILIES_A_STEP, RATE = 10, 10, 2e-3
SHARPNESS, BORDER = 16, 0.6
# Words that leave a name the same thing, which real answers and orders are full of.
PADDING = {
    "diagnosis": ["severe {}", "recurrent {}", "{}, left side", "early {}", "{} flare", "mild {}"],
    "exam": ["urgent {}", "{} test", "repeat {}", "{} results", "routine {}", "bedside {}"],
}
PADDED_SHARE = 0.2


def families() -> Rows:
    rows = rows_of(ROOT / "benchmarks/labelled/families.jsonl")
    return [row | {"unseen": lot(row["family"][0][0]) % 8 == 0} for row in rows]


def likeness(encoder: NameEncoder, rows: Rows, rng: random.Random) -> Tensor:
    """Of a name of each member of the families with another name of each."""
    names = [
        rng.choice(PADDING[row["kind"]]).format(name) if rng.random() < PADDED_SHARE else name
        for row in rows
        for synonyms in row["family"]
        for name in rng.sample(synonyms, 2)
    ]
    vectors = encoder(names)
    return vectors[::2] @ vectors[1::2].T


def loss(alike: Tensor) -> Tensor:
    """Synonyms should be nearer than all else, and on the other side of one border."""
    odds, own = SHARPNESS * (alike - BORDER), torch.arange(len(alike))
    each = binary_cross_entropy_with_logits(odds, torch.eye(len(alike)), reduction="sum")
    return cross_entropy(odds, own) + cross_entropy(odds.T, own) + each / len(alike)


def main() -> None:
    prepare_torch(None)
    torch.manual_seed(0)
    encoder, rng = NameEncoder(find_encoder(None)), random.Random(0)
    seen, unseen = ([row for row in families() if row["unseen"] == side] for side in (False, True))
    optimizer = torch.optim.AdamW(trained_parameters(encoder).values(), RATE)
    rates = schedule(optimizer, EPOCHS * ceil(len(seen) / FAMILIES_A_STEP))
    for epoch in range(EPOCHS):
        rng.shuffle(seen)
        for start in range(0, len(seen), FAMILIES_A_STEP):
            optimizer.zero_grad()
            loss(likeness(encoder, seen[start:][:FAMILIES_A_STEP], rng)).backward()
            optimizer.step()
            rates.step()
        with torch.no_grad():
            alike = likeness(encoder, unseen, random.Random(0))
        found = (alike.argmax(1) == torch.arange(len(alike))).float().mean()
        print(f"epoch {epoch + 1}: {found:.3f} of unseen names are nearest to their synonym")
    save(encoder)


if __name__ == "__main__":
    main()
