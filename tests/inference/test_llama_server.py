"""SmolLM2-135M under llama.cpp's server, as the doctor, the patient and the judge."""

from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

import diagtree
from benchmarks.llama_cpp import llama_server, write_gguf
from diagtree.utils.store import Store
from helpers import make_config, read_lines, unavailable
from servers import program

CASES = [
    diagtree.Case(id=name, opening=opening, facts=["I have a fever."], answer="Pneumonia")
    for name, opening in [("short", "A man has a cough."), ("long", "A man coughs. " * 300)]
]


@pytest.fixture
def url(tmp_path):
    program("llama-server")
    model = make_config("model=smollm2").model
    try:
        folder = snapshot_download(
            model.name, revision=model.revision, allow_patterns=["*.json", "*.txt", "*.safetensors"]
        )
    except OSError:
        unavailable("SmolLM2 cannot be downloaded")
    write_gguf(Path(folder), tmp_path / "smol.gguf", "Q8_0")
    with llama_server(tmp_path / "smol.gguf", "-c", "1024", "-np", "1", "-t", "1") as address:
        yield f"{address}/v1"


@pytest.mark.slow
def test_a_real_server_plays_every_part(url, tmp_path):
    def evaluate(form, cases=CASES):
        """So small a model keeps to no form, unless a grammar holds it there."""
        grammar = f"""evaluate.endpoint.extra_body.grammar='root ::= {form}'"""
        settings = ["max_turns=2", "consult.reply_tokens=48", "evaluate.endpoint.thinking=false"]
        for role in ("patient", "judge"):
            settings += [f"{role}=llm", f"{role}.url={url}", f"{role}.model=smol"]
            settings += [f"{role}.temperature=0.0", f"{role}.max_tokens=128"]
        settings += [grammar, f"judge.cache={tmp_path}"]
        metrics = diagtree.evaluate("smol", cases, *settings, url=url, out=tmp_path)
        return metrics["smol"]["cases"], read_lines(tmp_path / "transcripts.jsonl")

    scores, (asking, overflowing) = evaluate('"Question: Do you have a " ("fever" | "rash") "?"')
    assert (asking["ended"], overflowing["ended"]) == ("turn_limit", "context_overflow")
    assert (scores["cases"], scores["failed"]) == (2, 0)
    assert scores["prompt_tokens"] > scores["completion_tokens"] > 0
    assert "fever" in asking["messages"][3]["content"].lower()

    scores, (answering, _) = evaluate('"Final Answer: " ("Bronchitis" | "Chest infection")')
    assert (answering["ended"], scores["judge"]) == ("answered", "llm:smol")
    [verdict] = Store(tmp_path / "verdicts.sqlite").under("").values()
    assert ("true" in verdict) == answering["correct"]

    planned = CASES[0].model_copy(update={"asks_for": "plan", "answer": "Give amoxicillin."})
    scores, [plan] = evaluate('"Treatment plan: " ("Antibiotics." | "Rest.")', [planned])
    assert (plan["answer"] in ("Antibiotics.", "Rest."), scores["failed"]) == (True, 0)
    assert len(Store(tmp_path / "verdicts.sqlite").under("")) == 2
