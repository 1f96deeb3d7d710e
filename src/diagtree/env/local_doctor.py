"""A language model as the doctor: joins a sampler to a consultation, in tokens."""

from dataclasses import dataclass, replace

from diagtree.config import ConsultConfig
from diagtree.env.codec import ChatCodec, Tokens
from diagtree.env.consultation import Consultation, Ending, Patient
from diagtree.env.doctors import Duty
from diagtree.env.labs import Workup
from diagtree.env.replies import WORKING_MARKER
from diagtree.inference.endpoint import Reply
from diagtree.inference.sampler import Request, Sample, Sampler
from diagtree.utils.errors import InputError
from diagtree.utils.seeds import derive_seed


@dataclass(frozen=True, slots=True)
class State:
    consultation: Consultation
    context: Tokens
    """Exactly the tokens that the next reply is sampled from."""


@dataclass(frozen=True, slots=True)
class Step:
    state: State
    sample: Sample
    observation_tokens: Tokens


@dataclass(frozen=True)
class LocalDoctor:
    sampler: Sampler
    codec: ChatCodec
    limits: ConsultConfig
    temperature: float

    def at_temperature(self, temperature: float) -> "LocalDoctor":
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

    async def take_turn(self, state: State, patient: Patient, workup: Workup, seed: int) -> Step:
        """Samples a reply, and gets the response to it."""
        before = state.consultation
        with workup.in_turn() as lab:
            sample = await self.sample(state.context, seed)
            context, reply = state.context + sample.tokens, self.codec.decode_reply(sample.tokens)
            if sample.tokens[-1] in self.codec.stop_tokens:
                after = await before.step(reply, patient, lab, derive_seed(seed, "patient"))
                if after.ended:
                    return Step(State(after, context), sample, ())
                response = self.codec.encode_observation(after.turns[-1].observation, sample.tokens)
                if len(context) + len(response) < self.limits.context_tokens:
                    return Step(State(after, context + response), sample, response)
        return Step(State(before.end(reply, Ending.TOKEN_LIMIT), context), sample, ())

    async def consult(
        self, start: Consultation, patient: Patient, workup: Workup, seed: int
    ) -> Consultation:
        state = self.begin(start)
        while not state.consultation.ended:
            seed = derive_seed(seed, "turn")
            state = (await self.take_turn(state, patient, workup, seed)).state
        return state.consultation

    async def forced_reply(self, state: Consultation, duty: Duty, seed: int) -> Reply:
        """The reply is begun for the model, with the first words of an order or an answer."""
        context = self.codec.encode_prompt(state.messages()[:2])
        for turn in state.turns:
            reply = self.codec.encode_reply(turn.reply)
            context += reply + self.codec.encode_observation(turn.observation, reply)
        start = WORKING_MARKER if duty == "order" else state.answer_marker
        given = self.codec.encode_reply(start, finished=False)
        if len(context) + len(given) >= self.limits.context_tokens:
            return Reply("", cut_short=True)
        tokens = given + (await self.sample(context + given, seed)).tokens
        return Reply(self.codec.decode_reply(tokens), tokens[-1] not in self.codec.stop_tokens)

    async def sample(self, prompt: Tokens, seed: int) -> Sample:
        room = min(self.limits.reply_tokens, self.limits.context_tokens - len(prompt))
        request = Request(prompt, room, self.temperature, self.codec.stop_tokens, seed)
        return await self.sampler.sample(request)
