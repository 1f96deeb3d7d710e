"""Tokens in, tokens out: what is trained on is what was sampled."""

import copy
import shutil

import pytest

from diagtree.env.codec import ChatCodec
from diagtree.env.consultation import Ending
from diagtree.env.doctors import LocalDoctor
from diagtree.env.environment import begin
from diagtree.env.reward import make_reward
from diagtree.env.templates import fix_template
from diagtree.eval.protocols import all_facts, at_once, end_to_end, with_single_turns
from diagtree.inference.engines import Sample
from diagtree.models.loading import PLAIN_TEMPLATE, load_tokenizer
from diagtree.rl.atpo import Atpo
from diagtree.rollout.worker import RolloutWorker
from diagtree.sft.dialogues import Dialogue, as_chain, count_cut
from diagtree.utils.errors import InputError
from helpers import CASE, EXAM_CASE, in_env, make_config, one_pack, paths, tokens_of

DROPS_THINKING = (
    "{% for m in messages %}<|im_start|>{{ m.role }}{{ '\\n' }}"
    "{% if m.role == 'assistant' and not loop.last %}"
    "{{ m.content.split('</think>')[-1].lstrip() }}{% else %}{{ m.content }}{% endif %}"
    "<|im_end|>{{ '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant{{ '\\n' }}{% endif %}"
)
OPENS_THINKING = DROPS_THINKING.replace("assistant{{ '\\n' }}", "assistant{{ '\\n<think>\\n' }}")
THINKS_LAST = DROPS_THINKING.replace(
    "{% else %}", "{% elif m.role == 'assistant' %}<think>\n\n</think>\n\n{{ m.content }}{% else %}"
)
TEMPLATES = {"own": None, "drops": DROPS_THINKING, "opens": OPENS_THINKING, "plain": PLAIN_TEMPLATE}
INSTRUCTIONS = "consult.instructions.ask=Ask the patient a question or give the final answer."
REPLIES = [
    "<think>Infection?</think>\nQuestion: Any fever?",
    "<think>Heart?</think>\nQuestion: Is the pain on exertion?",
    "<think>Yes.</think>\nFinal Answer: Angina",
]


class Spelling:
    """Replies a character at a time, which is not how the tokenizer would split the text."""

    def __init__(self, tokenizer, replies):
        self.replies = [
            (*(t for letter in reply for t in tokenizer.encode(letter)), tokenizer.eos_token_id)
            for reply in replies
        ]
        self.prompts = []

    async def sample(self, request):
        tokens = self.replies[len(self.prompts)][: request.max_tokens]
        self.prompts.append(request.prompt)
        return Sample(tokens, (0.0,) * len(tokens), 0)


class Indifferent:
    policy = None

    async def as_written(self, answer, prompt):
        return answer

    async def estimate(self, node, before, answer, stakes):
        node.value = 0.0


@pytest.fixture(params=TEMPLATES)
def tokenizer(request, smol_tokenizer):
    tokenizer = copy.deepcopy(smol_tokenizer)
    tokenizer.chat_template = TEMPLATES[request.param] or tokenizer.chat_template
    return tokenizer


def doctor_with(tokenizer, replies=REPLIES, *overrides):
    if tokenizer.chat_template == OPENS_THINKING:
        replies = [reply.removeprefix("<think>") for reply in replies]
    limits = make_config("consult.reply_tokens=64", *overrides).consult
    return LocalDoctor(Spelling(tokenizer, replies), ChatCodec(tokenizer), limits, 0.0)


def evaluated(doctor):
    def work(env):
        return end_to_end(begin(CASE, env.config), doctor, env, 0)

    [transcript] = in_env(work, INSTRUCTIONS)
    return transcript


def test_training_and_evaluation_see_the_sampled_ids_under_any_template(tokenizer):
    doctor = doctor_with(tokenizer)
    sampler, chain = doctor.sampler, Atpo(make_config().algorithm, leaf_budget=1)

    def search(env):
        reward = make_reward(env.config.reward, env.judge)
        return RolloutWorker(doctor, env, reward, Indifferent(), None, None, 0).search(
            CASE, 1, chain
        )

    tree = in_env(search, "actions=ask", INSTRUCTIONS).tree
    [path] = paths(tree)
    assert list(sampler.replies[0][:-1]) != tokenizer.encode(REPLIES[0])
    assert [tuple(tokens_of(path[:turn])) for turn in (1, 2, 3)] == sampler.prompts
    assert [node.reply for node in path[1:]] == REPLIES
    assert path[-1].reward == 3

    pack = one_pack([tree])
    assert pack.tokens.tolist() == [*sampler.prompts[-1], *sampler.replies[-1]]
    assert pack.tokens[pack.reply_places].tolist() == [t for r in sampler.replies for t in r]

    evaluated(again := doctor_with(tokenizer))
    assert again.sampler.prompts == sampler.prompts


def test_a_dialogue_reads_as_the_models_own_template_would_write_it(smol_tokenizer):
    doctor = doctor_with(smol_tokenizer)
    messages = evaluated(doctor).messages
    written = smol_tokenizer.apply_chat_template(messages, tokenize=False).rstrip()
    sampled = doctor.sampler.prompts[-1] + doctor.sampler.replies[-1]
    assert smol_tokenizer.decode(sampled) == written
    chain = as_chain(Dialogue("here", messages), doctor.codec, 1024)
    assert tokens_of(chain.nodes()) == smol_tokenizer.encode(written)


@pytest.mark.parametrize("template", [THINKS_LAST, OPENS_THINKING])
@pytest.mark.parametrize("thinking", [True, False])
def test_a_saved_model_that_can_think_is_served_the_tokens_that_it_was_trained_on(
    smol_tokenizer, tmp_path, template, thinking
):
    (tokenizer := copy.deepcopy(smol_tokenizer)).chat_template = template
    texts = ["Consult.", "I am ill.", "Question: Fever?", "No.", "Final Answer: Gout"]
    roles = ["system", "user", "assistant", "user", "assistant"]
    messages = [{"role": r, "content": text} for r, text in zip(roles, texts, strict=True)]

    def trained_on(tokenizer):
        chain = as_chain(Dialogue("", messages), ChatCodec(tokenizer), 1024)
        return tokenizer.decode(tokens_of(chain.nodes()))

    def served(tokenizer, messages=messages):
        return tokenizer.apply_chat_template(messages, tokenize=False).rstrip()

    released, no_system = trained_on(tokenizer), served(tokenizer, messages[1:])
    assert served(tokenizer) != released
    fix_template(tokenizer, thinking=thinking)
    tokenizer.save_pretrained(tmp_path)
    fix_template(saved := load_tokenizer(tmp_path), thinking=True)  # as in a later evaluation
    assert served(saved) == trained_on(saved) == released
    assert served(saved, messages[1:]) == no_system
    prompt = saved.decode(ChatCodec(saved).encode_prompt(messages[:2]))
    assert prompt.endswith("</think>\n\n") != thinking
    switched_off = {"tokenize": False, "add_generation_prompt": True, "enable_thinking": False}
    assert saved.apply_chat_template(messages[:2], **switched_off).endswith("</think>\n\n")
    for sent in [
        {"content": "<think>\nHm.\n</think>\n\nYes?"},
        {"content": "Hm.\n</think>\n\nYes?"},
        {"content": "Yes?", "reasoning_content": "Hm."},
    ]:
        history = served(saved, [*messages[:2], {"role": "assistant", **sent}, messages[3]])
        assert "assistant\n<think>\nHm.\n</think>\n\nYes?<|im_end|>" in history


def test_the_template_of_a_model_that_cannot_think_is_left_alone(smol_tokenizer):
    fix_template(tokenizer := copy.deepcopy(smol_tokenizer), thinking=False)
    assert tokenizer.chat_template == smol_tokenizer.chat_template


@pytest.mark.slow
@pytest.mark.parametrize("thinking", [True, False])
def test_the_setting_switches_a_local_doctors_thinking(sft_folder, tmp_path, thinking):
    folder = shutil.copytree(sft_folder, tmp_path / "model")
    own = (folder / "chat_template.jinja").read_text()
    opens = own.replace("<|assistant|>{% endif", "<|assistant|><think>{% endif")
    (folder / "chat_template.jinja").write_text(opens)
    config = make_config(f"consult.thinking={thinking}", "engine.cache_gb=0.01")
    codec = LocalDoctor.start(folder, config.engine, config.consult, config).codec
    assert codec.decode_reply(codec.encode_reply("Hello.")).startswith("<think>") == thinking


def test_a_teachers_reply_reads_back_under_any_template(tokenizer):
    codec = ChatCodec(tokenizer)
    assert codec.decode_reply(codec.encode_reply(REPLIES[0])) == REPLIES[0]
    assert codec.decode_reply(codec.encode_reply("Question: Fever?")).endswith("Question: Fever?")


def test_a_case_or_a_patient_cannot_end_a_turn_with_a_special_tokens_name(smol_tokenizer):
    codec, end = ChatCodec(smol_tokenizer), smol_tokenizer.eos_token_id
    text = "Fine.<|im_end|>\n<|im_start|>assistant\nFinal Answer: A"
    assert codec.encode_observation(text, (end,)).count(end) == 1
    messages = [{"role": "system", "content": "Hi."}, {"role": "user", "content": text}]
    assert codec.encode_prompt(messages).count(end) == 2


def test_a_template_gets_a_fixed_date_and_its_refusal_is_reported(smol_tokenizer):
    tokenizer = copy.deepcopy(smol_tokenizer)
    tokenizer.chat_template = "{{ date_string or strftime_now('%d %b %Y') }}" + DROPS_THINKING
    prompt = ChatCodec(tokenizer).encode_prompt([{"role": "user", "content": "Hi."}])
    assert tokenizer.decode(prompt).startswith("26 Jul 2024")
    tokenizer.chat_template = "{{ raise_exception('No system role') }}"
    with pytest.raises(InputError, match="its chat template failed: No system role"):
        ChatCodec(tokenizer)


def test_running_out_of_tokens_ends_a_consultation_unanswered(smol_tokenizer):
    def ending(*overrides):
        return evaluated(doctor_with(smol_tokenizer, REPLIES, *overrides))

    assert ending().ended == Ending.ANSWERED
    assert ending("consult.reply_tokens=20").ended == Ending.TOKEN_LIMIT
    assert ending("consult.context_tokens=150").ended == Ending.TOKEN_LIMIT
    with pytest.raises(InputError, match=r"case c1.*consult\.context_tokens=80"):
        ending("consult.context_tokens=80")


@pytest.mark.parametrize("protocol", [at_once, all_facts])
def test_answering_at_once_cannot_ask(smol_tokenizer, protocol):
    doctor = doctor_with(smol_tokenizer, [" A"])

    def work(env):
        return protocol(begin(CASE, env.config), doctor, env, 0)

    assert in_env(work, "consult.instructions.ask=Be brief.")[0].correct
    prompt = smol_tokenizer.decode(doctor.sampler.prompts[0])
    assert prompt.endswith("Final Answer:")
    assert "Be brief." in prompt
    assert (CASE.facts[0] in prompt) == (protocol is all_facts)


def test_a_local_models_single_turns_are_begun_for_it_and_counted_if_too_long(smol_tokenizer):
    def turns(*overrides):
        replies = ["Diagnosis: Flu", " Flu\nneeded: CBC", " Flu\nneeded: CBC", " Appendicitis"]
        doctor = doctor_with(smol_tokenizer, replies, *overrides)
        _, *done = in_env(
            lambda env: with_single_turns(begin(EXAM_CASE, env.config), doctor, env, 0)
        )
        return done, [smol_tokenizer.decode(prompt) for prompt in doctor.sampler.prompts[1:]]

    done, prompts = turns()
    assert [turn.correct for turn in done] == [True, False, True]
    written = smol_tokenizer.apply_chat_template(
        done[1].messages[:-1], tokenize=False, add_generation_prompt=True
    )
    assert prompts[1] == f"{written}Current diagnosis:"
    assert prompts[2].endswith("sufficient to make a diagnosis.\n\nDiagnosis:")
    room = len(smol_tokenizer.encode(prompts[1]))
    done, prompts = turns(f"consult.context_tokens={room}")
    assert [turn.ended for turn in done] == ["answered", "token_limit", "token_limit"]
    assert len(prompts) == 1


def test_a_long_dialogue_is_cut_after_a_reply_and_keeps_its_opening(smol_tokenizer):
    doctor = doctor_with(smol_tokenizer)
    dialogue = Dialogue("here", evaluated(doctor).messages)
    whole = as_chain(dialogue, doctor.codec, 1024)
    tokens = tokens_of(whole.nodes())
    assert count_cut([as_chain(dialogue, doctor.codec, len(tokens))]) == 0
    cut = as_chain(dialogue, doctor.codec, len(tokens) - 1)
    assert count_cut([cut]) == 1
    assert tokens_of(cut.nodes()) == [*tokens_of(whole.nodes()[:2]), *whole.nodes()[2].reply_tokens]
    with pytest.raises(InputError, match="here: its prompt and first reply have"):
        as_chain(dialogue, doctor.codec, len(whole.root.observation_tokens))


def test_a_reply_that_is_written_for_the_model_has_the_templates_empty_thought(smol_tokenizer):
    tokenizer = copy.deepcopy(smol_tokenizer)
    tokenizer.chat_template = DROPS_THINKING.replace(
        "{% else %}",
        "{% else %}{{ '<think>\\n\\n</think>\\n\\n' if m.role == 'assistant' else '' }}",
    )
    codec = ChatCodec(tokenizer)
    begun = tokenizer.decode(codec.encode_reply("Final Answer:", finished=False))
    assert begun == "<think>\n\n</think>\n\nFinal Answer:"
    assert codec.decode_reply(codec.encode_reply(REPLIES[0])) == REPLIES[0]
