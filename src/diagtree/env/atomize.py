"""Having an LLM make vignettes into openings and atomic facts."""

from collections.abc import Sequence
from contextlib import aclosing
from functools import partial

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from diagtree.data.case import MAX_ITEMS, Case
from diagtree.data.vignettes import atomized, story_of
from diagtree.inference.config import EndpointConfig
from diagtree.inference.endpoint import Endpoint, Message, Reply, UnusableReplyError
from diagtree.utils.concurrency import Limits, run_each
from diagtree.utils.errors import OutageError
from diagtree.utils.seeds import derive_seed
from diagtree.utils.settings import Text
from diagtree.utils.text import without_thinking

INSTRUCTIONS = """\
The user gives you a clinical vignette. Divide it into an opening and atomic facts.
The opening is one sentence: the patient's age, sex and chief complaint, as far as they are given.
Each fact is one short sentence that states one other thing from the vignette, and can be \
understood alone. Keep every finding, denial, number and unit. Add nothing, infer nothing, and \
suggest no diagnosis. Write in the vignette's language.
Reply with JSON alone: {"opening": "...", "facts": ["...", "..."]}"""
_SAMPLING = {"temperature": 0.2, "max_tokens": 4096}
_CONNECTION = {"api_key_env": "OPENAI_API_KEY", "timeout": 300.0, "retries": 4, "concurrency": 16}


class _Division(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True)

    opening: Text
    facts: list[Text] = Field(max_length=MAX_ITEMS)


async def by_llm(cases: Sequence[Case], url: str, model: str) -> list[Case]:
    """Every case, or an error. Those that have facts stay as they are, and are not sent."""
    config = EndpointConfig.of_options(url=url, model=model, **_SAMPLING, **_CONNECTION)
    limits = Limits(concurrency=config.concurrency, max_failed_share=0.0)
    async with aclosing(Endpoint(config)) as endpoint:
        return await run_each(partial(_divide, endpoint, config.model), cases, "atomize", limits)


async def _divide(endpoint: Endpoint, model: str, case: Case) -> Case:
    """The model sees the story alone: no question, options or answer."""
    sentences = [] if case.facts else story_of(case)[0]
    if not sentences:
        return case
    story = "\n".join(sentences)
    messages = [Message(role="system", content=INSTRUCTIONS), Message(role="user", content=story)]
    read = partial(_read, needs_facts=len(sentences) > 1)
    try:
        division = await endpoint.chat(messages, derive_seed("atomize", story), read)
    except OutageError as error:
        raise OutageError(f"{case.where()}: {error}") from None
    # Where the case keeps its own opening, the model's may hold what that one does not.
    facts = [division.opening, *division.facts] if case.vignette else division.facts
    return atomized(case, division.opening, facts, f"model-written by {model}")


def _read(reply: Reply, *, needs_facts: bool) -> _Division:
    if reply.cut_short:
        raise UnusableReplyError("the reply was cut short")
    text = without_thinking(reply.text)
    try:
        division = _Division.model_validate_json(text[text.find("{") : text.rfind("}") + 1])
    except ValidationError:
        raise UnusableReplyError("the reply is not an opening and facts in JSON") from None
    if (needs_facts and not division.facts) or "..." in (division.opening, *division.facts):
        raise UnusableReplyError("the reply has no facts")
    return division
