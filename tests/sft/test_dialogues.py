"""Reading SFT dialogues, and turning them into chains."""

import pytest

from diagtree.env.codec import ChatCodec
from diagtree.sft.dialogues import Dialogue, as_chains, read_dialogues
from diagtree.toy.tiny import chat_tokenizer
from diagtree.utils.errors import InputError
from helpers import make_config, write_lines

EXCHANGE = [
    {"role": "user", "content": "A cough."},
    {"role": "assistant", "content": "Final Answer: Flu"},
]


@pytest.mark.parametrize(
    "messages", [[], EXCHANGE[:1], EXCHANGE[::-1], [{"role": "nurse", "content": "Hi."}], None]
)
def test_a_malformed_dialogue_is_named(tmp_path, messages):
    path = write_lines(tmp_path / "d.jsonl", [{"messages": EXCHANGE}, {"messages": messages}])
    with pytest.raises(InputError, match=r"d\.jsonl:2: "):
        read_dialogues(path, "Diagnose.")


def test_replies_that_sampling_would_cut_off_are_reported(capsys):
    messages = [{"role": "system", "content": "Diagnose."}, *EXCHANGE]
    codec = ChatCodec(chat_tokenizer(messages, make_config("model.vocabulary=600").model))
    length = len(codec.encode_reply(EXCHANGE[1]["content"]))

    def said(reply_tokens):
        limits = make_config().consult.changed(reply_tokens=reply_tokens)
        as_chains([Dialogue("here", messages)] * 6, codec, limits)
        return capsys.readouterr().err

    assert "cut off" not in said(length)
    assert "6 of 6 dialogues teach a reply that would be cut off" in said(length - 1)
