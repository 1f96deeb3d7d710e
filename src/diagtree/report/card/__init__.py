"""The model card in an exported model's folder, and the files that say the same to programs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jinja2 import StrictUndefined, Template
from yaml import safe_dump

from diagtree.data.lineage import note_training
from diagtree.data.recipes import CaseGenerator, is_recipe, read_recipe
from diagtree.data.splits import stored_drafts
from diagtree.env.actions import ACTION_SETS, sets_within
from diagtree.env.config import EnvConfig
from diagtree.env.exported import About, ModelProtocol, Parent, read_about
from diagtree.utils.files import read_json, read_text, replace_text, sha256, write_json
from diagtree.utils.fingerprint import ABOUT, CARD, fingerprint
from diagtree.utils.provenance import Provenance, weights_hash

_TEMPLATE = Path(__file__).with_name("template.md")


def is_from_scratch(model: Path) -> bool:
    return (model / CARD).is_file() and "from_scratch: true" in read_text(model / CARD).splitlines()


def without_front_matter(model: Path) -> str:
    return read_text(model / CARD).split("---\n", 2)[2].lstrip()


def _write_about(
    model: Path, start: Path | None, stage: str, name: str, config: EnvConfig, command: str
) -> About:
    """RL goes on with what SFT began, and has the same parent."""
    made = {stage: Provenance.of(fingerprint(stage, config), command)}
    parent = None
    if stage == "sft":
        parent = Parent(name=name, weights=weights_hash(start)) if start else None
    elif before := start and read_about(start):
        parent, made = before.parent, before.made_by | made
    protocol = ModelProtocol.of(config)
    about = About(protocol=protocol, weights=weights_hash(model), parent=parent, made_by=made)
    write_json(model / ABOUT, about.model_dump(mode="json"))
    return about


def write_card(
    model: Path,
    start: Path | None,
    cases: Path,
    config: EnvConfig,
    origin: Mapping[str, Any],
    command: str,
    sft: Mapping[str, Any] | None = None,
    rl: Mapping[str, Any] | None = None,
) -> None:
    """With the figures of either stage. Test figures come later, and may not change this output.

    `start` is the model that the stage began with, if any, and `command` repeats the stage.
    """
    name = origin.get("base_model") or (start.resolve().name if start else "")
    about = _write_about(model, start, "train" if rl else "sft", name, config, command)
    has_learnt = rl or (sft and sft["steps"])
    note_training(model, start, stored_drafts(cases / "train.jsonl") if has_learnt else [])
    summary = read_json(cases / "summary.json")
    data = {
        split: {
            "source": Path(summary[split]["source"]).name,
            "cases": summary[split]["cases"],
            "sha256": sha256(cases / f"{split}.jsonl"),
        }
        for split in (("train", "valid") if rl else ("train",))
    }
    metadata = {**origin, "library_name": "transformers", "pipeline_tag": "text-generation"}
    metadata["tags"] = ["diagtree", "medical", "research"]
    template = Template(read_text(_TEMPLATE), undefined=StrictUndefined, trim_blocks=True)
    text = template.render(
        front_matter=safe_dump(metadata),
        metadata=metadata,
        about=about,
        data=data,
        listed_data=safe_dump(data, sort_keys=False, allow_unicode=True),
        config=config,
        note=_note_on(Path(summary["train"]["source"])),
        doing={name: " and ".join(k.doing for k in kinds) for name, kinds in ACTION_SETS.items()},
        instructions={
            name: config.consult.instructions_for(name) for name in sets_within(config.actions)
        },
        in_fp32=read_json(model / "config.json").get("merged_adapters"),
        sft=sft,
        rl=rl,
    )
    replace_text(model / CARD, f"{text}\n")


def _note_on(source: Path) -> str:
    recipe = read_recipe(source) if is_recipe(source) else None
    return recipe.note if isinstance(recipe, CaseGenerator) else ""
