"""What a doctor does, and one behind a chat endpoint."""

from typing import Literal, Protocol

from diagtree.config import EndpointConfig
from diagtree.env.consultation import Consultation, Ending, Patient
from diagtree.env.labs import Workup
from diagtree.inference.endpoint import Endpoint, Reply
from diagtree.utils.seeds import derive_seed

Duty = Literal["order", "answer"]
_DEMANDS: dict[Duty, str] = {
    "order": "Order one exam now. Do not give a final diagnosis yet.",
    "answer": "Give your final diagnosis now. Do not ask or order anything more.",
}


class Doctor(Protocol):
    def check_fit(self, start: Consultation) -> None:
        """Refuses an over-long case now, and not when its turn comes."""

    async def consult(
        self, start: Consultation, patient: Patient, workup: Workup, seed: int
    ) -> Consultation: ...

    async def forced_reply(self, state: Consultation, duty: Duty, seed: int) -> Reply:
        """One reply, which the doctor is made to give as an order or as an answer."""


class RemoteDoctor:
    """An empty or over-long reply is the model's own, so it is scored and not asked for again."""

    def __init__(self, config: EndpointConfig) -> None:
        self._endpoint = Endpoint(config)

    def check_fit(self, start: Consultation) -> None:
        """Only the endpoint knows. A case that it refuses is counted in `failed`."""

    async def consult(
        self, start: Consultation, patient: Patient, workup: Workup, seed: int
    ) -> Consultation:
        state = start
        while not state.ended:
            seed = derive_seed(seed, "turn")
            reply = await self._endpoint.chat(state.messages(), seed, lambda reply: reply)
            if reply.cut_short:
                return state.end(reply.text, Ending.TOKEN_LIMIT)
            with workup.in_turn() as lab:
                state = await state.step(reply.text, patient, lab, derive_seed(seed, "patient"))
        return state

    async def forced_reply(self, state: Consultation, duty: Duty, seed: int) -> Reply:
        messages = state.messages()
        messages[-1]["content"] += f"\n\n{_DEMANDS[duty]}"
        return await self._endpoint.chat(messages, seed, lambda reply: reply)

    async def aclose(self) -> None:
        await self._endpoint.aclose()
