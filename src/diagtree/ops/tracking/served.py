"""The registered model's code. MLflow stores this file, so that no pickle is needed to load it."""

from typing import Any

from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel
from pydantic import BaseModel


class Message(BaseModel):
    role: str
    content: str


class Chat(BaseModel):
    messages: list[Message]


class Doctor(PythonModel):
    def load_context(self, context: Any) -> None:
        from transformers import AutoModelForCausalLM, AutoTokenizer

        folder = context.artifacts["model"]
        self._reply_tokens = context.model_config["reply_tokens"]
        self._tokenizer = AutoTokenizer.from_pretrained(folder)
        self._model = AutoModelForCausalLM.from_pretrained(folder, use_safetensors=True)

    def predict(self, context: Any, model_input: list[Chat], params: Any = None) -> list[str]:
        """The doctor's next reply in each dialogue, greedily."""
        return [self._reply(chat.model_dump()["messages"]) for chat in model_input]

    def _reply(self, messages: list[dict[str, str]]) -> str:
        tokenizer = self._tokenizer
        prompt = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt"
        )
        [tokens] = self._model.generate(
            **prompt, max_new_tokens=self._reply_tokens, do_sample=False
        )
        reply = tokens[prompt["input_ids"].shape[1] :]
        return str(tokenizer.decode(reply, skip_special_tokens=True)).strip()


set_model(Doctor())
