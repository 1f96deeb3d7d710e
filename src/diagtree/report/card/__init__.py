"""The model card in an exported model's folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jinja2 import StrictUndefined, Template
from yaml import safe_dump

from diagtree.data.recipes import CaseGenerator, is_recipe, read_recipe
from diagtree.env.actions import ACTION_SETS, sets_within
from diagtree.env.config import EnvConfig
from diagtree.utils.files import read_json, read_text, replace_text, sha256

CARD = "README.md"
_TEMPLATE = Path(__file__).with_name("template.md")


def is_from_scratch(model: Path) -> bool:
    return (model / CARD).is_file() and "from_scratch: true" in read_text(model / CARD).splitlines()


def write_card(
    model: Path,
    cases: Path,
    config: EnvConfig,
    origin: Mapping[str, Any],
    sft: Mapping[str, Any] | None = None,
    rl: Mapping[str, Any] | None = None,
) -> None:
    """With the figures of either stage. Test figures come later, and may not change this output."""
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
        data=data,
        listed_data=safe_dump(data, sort_keys=False, allow_unicode=True),
        config=config,
        note=_note_on(Path(summary["train"]["source"])),
        doing={name: " and ".join(k.doing for k in kinds) for name, kinds in ACTION_SETS.items()},
        instructions={
            name: config.consult.instructions[name] for name in sets_within(config.actions)
        },
        in_fp32=read_json(model / "config.json").get("merged_adapters"),
        sft=sft,
        rl=rl,
    )
    replace_text(model / CARD, f"{text}\n")


def _note_on(source: Path) -> str:
    recipe = read_recipe(source) if is_recipe(source) else None
    return recipe.note if isinstance(recipe, CaseGenerator) else ""
