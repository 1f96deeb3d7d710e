"""Language models as the doctor: one behind a chat endpoint, and a local one, in tokens."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Protocol, Self

from diagtree.env import tools, usage
from diagtree.env.actions import Order, Responders
from diagtree.env.codec import ChatCodec
from diagtree.env.config import ConsultConfig
from diagtree.env.consultation import Consultation, Ending
from diagtree.env.environment import Visit
from diagtree.env.templates import fix_template
from diagtree.inference.endpoint import Endpoint, Message, Reply
from diagtree.inference.engines import EngineConfig, Request, Sample, Sampler, Tokens
from diagtree.inference.refusals import ContextOverflowError
from diagtree.models.config import Compute
from diagtree.utils.errors import InputError
from diagtree.utils.seeds import derive_seed
from diagtree.utils.text import without_thinking

Duty = Literal["order", "answer"]
_DEMANDS: dict[Duty, str] = {
    "order": "Order one exam now. Do not give a final diagnosis yet.",
    "answer": "Give your final diagnosis now. Do not ask or order anything more.",
}


class Doctor(Protocol):
    def check_fit(self, start: Consultation) -> None:
        """Refuses an over-long case now, if it can tell, and not when its turn comes."""
        return

    async def consult(self, start: Consultation, visit: Visit, seed: int) -> Consultation: ...

    async def forced_reply(self, state: Consultation, duty: Duty, seed: int) -> Reply:
        """One reply, which the doctor is made to give as an order or as an answer."""


class RemoteDoctor(Endpoint, Doctor):
    """An empty, over-long or declined reply is the model's own, so it is scored as it is."""

    async def consult(self, start: Consultation, visit: Visit, seed: int) -> Consultation:
        state = start
        while not state.ended:
            seed = derive_seed(seed, "turn")
            reply = await self._reply(_history(state), seed)
            if ending := Ending.forced_by(reply):
                return state.cut_short(reply.text, ending)
            with visit.turn(state, derive_seed(seed, "patient")) as responders:
                state = await state.step(reply.text, responders)
        return state

    async def forced_reply(self, state: Consultation, duty: Duty, seed: int) -> Reply:
        messages = _history(state)
        messages[-1]["content"] += f"\n\n{_DEMANDS[duty]}"
        return await self._reply(messages, seed)

    async def _reply(
        self, messages: Sequence[Mapping[str, Any]], seed: int, **options: Any
    ) -> Reply:
        try:
            reply = await self.chat(messages, seed, lambda reply: reply, **options)
        except ContextOverflowError:
            return Reply("", cut_short=False, void="context_overflow")
        usage.count(reply.tokens, reply.served_by)
        return replace(reply, text=reply.refusal or reply.text)


def _history(state: Consultation) -> list[Message]:
    """Earlier thinking is not sent back: it fills the context, and some templates refuse it."""
    turns = [replace(one, reply=without_thinking(one.reply) or one.reply) for one in state.turns]
    return replace(state, turns=tuple(turns)).messages()


class ToolDoctor(RemoteDoctor):
    """It is offered a tool for each action. Each call is a turn, and words are still read."""

    async def consult(self, start: Consultation, visit: Visit, seed: int) -> Consultation:
        state = replace(start, instructions=f"{start.instructions}\n{tools.INSTRUCTION}")
        sent: list[Mapping[str, Any]] = [*state.messages()]
        while not state.ended:
            seed = derive_seed(seed, "turn")
            reply = await self._reply(sent, seed, tools=tools.tools_for(state))
            calls = reply.tool_calls
            if (ending := Ending.forced_by(reply)) and (reply.cut_short or not calls):
                return state.cut_short(reply.text, ending)
            if calls:
                made = [call.model_dump(exclude_unset=True) for call in calls]
                said = without_thinking(reply.text) or None
                sent.append({"role": "assistant", "content": said, "tool_calls": made})
            else:
                with visit.turn(state, derive_seed(seed, "patient")) as responders:
                    state = await state.step(reply.text, responders)
                sent += _history(state)[-2:]
            for place, call in enumerate(calls):
                with visit.turn(state, derive_seed(seed, "patient", place)) as responders:
                    state = await state.act(*tools.parse_call(call), responders)
                if state.ended:
                    break
                result = state.turns[-1].observation
                sent.append({"role": "tool", "tool_call_id": call.id, "content": result})
        return state


@dataclass(frozen=True, slots=True)
class State:
    consultation: Consultation
    context: Tokens
    """Exactly the tokens that the next reply is sampled from."""


@dataclass(frozen=True, slots=True)
class Transition:
    state: State
    sample: Sample
    observation_tokens: Tokens = ()


@dataclass(frozen=True)
class LocalDoctor(Doctor):
    sampler: Sampler
    codec: ChatCodec
    limits: ConsultConfig
    temperature: float

    @classmethod
    def start(
        cls,
        model: Path,
        engine: EngineConfig,
        limits: ConsultConfig,
        compute: Compute,
        lora_rank: int | None = None,
    ) -> Self:
        """A greedy one. Torch is imported only now, as an endpoint's evaluation needs none."""
        from diagtree.models import loading

        loading.prepare_torch(compute.threads)
        loading.check_model(model, limits.context_tokens)
        fix_template(tokenizer := loading.load_tokenizer(model), thinking=limits.thinking)
        codec = ChatCodec(tokenizer)
        dtype = loading.compute_dtype(compute.precision)
        return cls(engine.start(model, limits.context_tokens, dtype, lora_rank), codec, limits, 0.0)

    def at_temperature(self, temperature: float) -> Self:
        return replace(self, temperature=temperature)

    def begin(self, start: Consultation) -> State:
        context = self.codec.encode_prompt(start.messages())
        if len(context) + self.limits.reply_tokens > self.limits.context_tokens:
            raise InputError(
                f"{start.case.where()}: its prompt of {len(context)} tokens leaves no room for a "
                f"reply within consult.context_tokens={self.limits.context_tokens}"
            )
        return State(start, context)

    def check_fit(self, start: Consultation) -> None:
        self.begin(start)

    async def take_turn(self, state: State, visit: Visit, seed: int) -> Transition:
        """Samples a reply, and gets the response to it."""
        with visit.turn(state.consultation, derive_seed(seed, "patient")) as responders:
            return await self.follow(state, await self.sample(state.context, seed), responders)

    async def follow(self, state: State, sample: Sample, responders: Responders) -> Transition:
        """What comes of a reply that has been sampled."""
        before = state.consultation
        context, reply = state.context + sample.tokens, self.codec.decode_reply(sample.tokens)
        if sample.tokens[-1] in self.codec.stop_tokens:
            after = await before.step(reply, responders)
            if after.ended:
                return Transition(State(after, context), sample)
            response = self.codec.encode_observation(after.turns[-1].observation, sample.tokens)
            if len(context) + len(response) < self.limits.context_tokens:
                return Transition(State(after, context + response), sample, response)
        return Transition(State(before.cut_short(reply), context), sample)

    async def consult(self, start: Consultation, visit: Visit, seed: int) -> Consultation:
        state = self.begin(start)
        while not state.consultation.ended:
            seed = derive_seed(seed, "turn")
            state = (await self.take_turn(state, visit, seed)).state
        return state.consultation

    async def forced_reply(self, state: Consultation, duty: Duty, seed: int) -> Reply:
        """The reply is begun for the model, with the first words of an order or an answer."""
        context = self.codec.encode_prompt(state.messages()[:2])
        for turn in state.turns:
            reply = self.codec.encode_reply(turn.reply)
            context += reply + self.codec.encode_observation(turn.observation, reply)
        start = Order.marker if duty == "order" else state.answer_marker
        given = self.codec.encode_reply(start, finished=False)
        if len(context) + len(given) >= self.limits.context_tokens:
            return Reply("", cut_short=True)
        tokens = given + (await self.sample(context + given, seed)).tokens
        return Reply(self.codec.decode_reply(tokens), tokens[-1] not in self.codec.stop_tokens)

    async def sample(self, prompt: Tokens, seed: int) -> Sample:
        room = min(self.limits.reply_tokens, self.limits.context_tokens - len(prompt))
        request = Request(prompt, room, self.temperature, self.codec.stop_tokens, seed)
        sample = await self.sampler.sample(request)
        usage.count((len(prompt), len(sample.tokens)))
        return sample

    async def aclose(self) -> None:
        await self.sampler.aclose()
