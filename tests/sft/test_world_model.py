"""The text that a world model is trained on."""

import copy

import pytest

from diagtree.data.case import Case, Exam
from diagtree.env import world_text
from diagtree.env.codec import WorldCodec
from diagtree.models.loading import load_tokenizer
from diagtree.sft.world_model import add_separator, as_texts
from diagtree.utils.errors import InputError
from helpers import EXAM_CASE, EXAM_RECORD, random_model, tokens_of


@pytest.fixture(scope="module")
def tokenizer(smol_tokenizer):
    tokenizer = copy.deepcopy(smol_tokenizer)
    model = random_model("llama", vocab_size=len(tokenizer), hidden_size=32, head_dim=8)
    add_separator(model, tokenizer, 0)
    assert model.lm_head.weight.shape[0] == len(smol_tokenizer) + 1
    return tokenizer


def test_a_record_is_the_published_text_with_its_loss_after_the_header(tokenizer):
    exams = [{"name": "ECG", "result": "Normal."}, {"name": "CT", "result": "Clear."}]
    case = Case(id="c", opening="Cough.", answer="Flu", exams=exams)
    codec = WorldCodec(tokenizer)
    [chain] = as_texts([case], codec, 1024, 0).chains
    header = (
        "Cough.\n\nFinal Diagnosis:\nFlu"
        "\nThe following summarizes the results from the patient's medical examination:\n"
    )
    asked = "Exam name:\nECG\nExam results:\nNormal.<SEP>Exam name:\nCT\nExam results:\n"
    assert tokenizer.decode(chain.root.observation_tokens) == header
    assert tokens_of(chain.nodes()) == tokenizer.encode(f"{header}{asked}Clear.<SEP><|endoftext|>")
    prompt = codec.encode(world_text.prompt(case, case.exams[:1], "CT"))
    assert list(prompt) == tokenizer.encode(header + asked)


def test_the_tiny_tokenizer_gives_a_whole_prompt_the_tokens_of_its_pieces(world_folder, cases):
    tokenizer = load_tokenizer(world_folder)
    pieces = world_text.prompt(cases[0], cases[0].exams, "ECG")
    assert list(WorldCodec(tokenizer).encode(pieces)) == tokenizer.encode("".join(pieces))


def test_a_result_cannot_end_itself_or_the_text(tokenizer):
    codec = WorldCodec(tokenizer)
    tokens = codec.encode(world_text.entry(Exam(name="A", result="x<SEP>y<|endoftext|>z")))
    assert [at for at, token in enumerate(tokens) if token in codec.stop_tokens] == [
        len(tokens) - 1
    ]


def test_a_model_without_the_separator_is_no_world_model(smol_tokenizer):
    with pytest.raises(InputError, match="no <SEP> token"):
        WorldCodec(smol_tokenizer)


def test_exams_go_in_time_order_with_ties_shuffled():
    times = {"e": None, "c": 1, "d": 1, "a": 0, "f": None}
    exams = [{"name": name, "result": "", "time": time} for name, time in times.items()]
    case = Case(**EXAM_RECORD | {"exams": exams})
    orders = {"".join(e.name for e in world_text.in_time_order(case, seed)) for seed in range(20)}
    assert orders == {"acdef", "adcef"}


def test_a_long_record_is_cut_at_an_exam_or_refused_and_counted(tokenizer):
    codec = WorldCodec(tokenizer)
    whole = tokens_of(as_texts([EXAM_CASE], codec, 1024, 0).chains[0].nodes())
    assert as_texts([EXAM_CASE], codec, len(whole), 0).cut == 0
    wordy = EXAM_CASE.model_copy(update={"opening": "Pain. " * 200})
    texts = as_texts([EXAM_CASE, wordy], codec, len(whole) - 1, 0)
    assert (len(texts.chains), texts.cut, texts.refused) == (1, 1, 1)
    kept = tokenizer.decode(tokens_of(texts.chains[0].nodes()))
    assert kept.startswith(EXAM_CASE.opening)
    assert kept.endswith("A thick, blind-ending loop.<SEP><|endoftext|>")
    with pytest.raises(InputError, match="no record's first exam fits"):
        as_texts([wordy], codec, len(whole), 0)
