"""The model card in an exported model's folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from huggingface_hub import metadata_load
from jinja2 import StrictUndefined, Template
from yaml import safe_dump

from diagtree.config import ConsultingStage, HubModel, SftStage, TinyModel, TrainStage
from diagtree.utils.files import read_json, read_text, replace_text, sha256

CARD = "README.md"
_TEMPLATE = Path(__file__).with_name("template.md")


def write_sft_card(model: Path, cases: Path, config: SftStage, figures: Mapping[str, Any]) -> None:
    metadata: dict[str, Any] = {"from_scratch": isinstance(config.model, TinyModel)}
    if isinstance(config.model, HubModel):
        metadata["base_model"] = config.model.name
    metadata["teacher"] = config.teacher.kind
    _write(model, cases, config, metadata, sft=figures, rl=None)


def write_trained_card(
    model: Path, start: Path, cases: Path, config: TrainStage, figures: Mapping[str, Any]
) -> None:
    """Test figures come in a later stage, which may not change this one's output."""
    algorithm = getattr(config.algorithm, "kind", "a custom algorithm")
    metadata = metadata_load(start / CARD) or {}
    _write(model, cases, config, metadata, sft=None, rl={"algorithm": algorithm, **figures})


def is_from_scratch(model: Path) -> bool:
    return (model / CARD).is_file() and "from_scratch: true" in read_text(model / CARD).splitlines()


def _write(
    model: Path, cases: Path, config: ConsultingStage, metadata: dict[str, Any], **figures: Any
) -> None:
    summary = read_json(cases / "summary.json")
    data = {
        split: {
            "source": Path(summary[split]["source"]).name,
            "cases": summary[split]["cases"],
            "sha256": sha256(cases / f"{split}.jsonl"),
        }
        for split in (("train", "valid") if figures["rl"] else ("train",))
    }
    metadata |= {"library_name": "transformers", "pipeline_tag": "text-generation"}
    metadata["tags"] = ["diagtree", "medical", "research"]
    kinds = ("ask", "order", "both") if config.actions == "both" else (config.actions,)
    template = Template(read_text(_TEMPLATE), undefined=StrictUndefined, trim_blocks=True)
    text = template.render(
        front_matter=safe_dump(metadata),
        metadata=metadata,
        data=data,
        listed_data=safe_dump(data, sort_keys=False, allow_unicode=True),
        config=config,
        instructions={kind: getattr(config.consult.instructions, kind) for kind in kinds},
        in_fp32=read_json(model / "config.json").get("merged_adapters"),
        **figures,
    )
    replace_text(model / CARD, f"{text}\n")
