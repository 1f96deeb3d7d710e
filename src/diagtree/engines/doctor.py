"""A language model as the doctor: joins a sampler to a consultation, in tokens."""

from collections.abc import Iterable
from dataclasses import dataclass

from diagtree.cases.case import Case
from diagtree.config import ConsultingStage
from diagtree.consult.chat import ChatCodec, Tokens
from diagtree.consult.consultation import Consultation, Ending, Patient
from diagtree.engines.sampler import Request, Sample, Sampler
from diagtree.errors import InputError
from diagtree.seeds import derive_seed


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
class Doctor:
    sampler: Sampler
    codec: ChatCodec
    patient: Patient
    config: ConsultingStage

    def begin(self, case: Case, shown_facts: tuple[str, ...] = ()) -> State:
        limits = self.config.consult
        consultation = Consultation(case, limits.instructions, self.config.max_turns, shown_facts)
        context = self.codec.encode_prompt(consultation.messages())
        if len(context) + limits.reply_tokens > limits.context_tokens:
            raise InputError(
                f"{case.where()}: its prompt of {len(context)} tokens leaves no room for a reply "
                f"within consult.context_tokens={limits.context_tokens}"
            )
        return State(consultation, context)

    def check_fit(self, cases: Iterable[Case], *, all_facts: bool = False) -> None:
        """Refuses an over-long case now, and not when its turn comes."""
        for case in cases:
            self.begin(case, case.facts if all_facts else ())

    async def take_turn(self, state: State, temperature: float, seed: int, start: str = "") -> Step:
        """Samples a reply, which begins with `start`, and gets the response to it."""
        limits = self.config.consult
        given = self.codec.encode_reply(start, finished=False) if start else ()
        prompt = state.context + given
        room = min(limits.reply_tokens, limits.context_tokens - len(prompt))
        sample = await self.sampler.sample(
            Request(prompt, max(room, 1), temperature, self.codec.stop_tokens, seed)
        )
        context = prompt + sample.tokens
        reply = self.codec.decode_reply(given + sample.tokens)
        if sample.tokens[-1] in self.codec.stop_tokens:
            after = await state.consultation.step(reply, self.patient, derive_seed(seed, "patient"))
            if after.ended:
                return Step(State(after, context), sample, ())
            observation = self.codec.encode_observation(after.turns[-1].observation, sample.tokens)
            if len(context) + len(observation) < limits.context_tokens:
                return Step(State(after, context + observation), sample, observation)
        return Step(State(state.consultation.end(reply, Ending.TOKEN_LIMIT), context), sample, ())

    async def consult(self, case: Case, temperature: float, seed: int) -> Consultation:
        state = self.begin(case)
        while not state.consultation.ended:
            seed = derive_seed(seed, "turn")
            state = (await self.take_turn(state, temperature, seed)).state
        return state.consultation
