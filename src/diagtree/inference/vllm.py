"""The vLLM engine: one `AsyncLLM` with prefix caching, which takes new weights in place."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar, get_args

import torch
from transformers import AutoConfig, PreTrainedModel

from diagtree.inference.engines import Request, Sample, Sampler
from diagtree.models.loading import cached_numbers
from diagtree.models.lora import is_adapted, save_adapter
from diagtree.models.saving import plain_pieces, write_piece
from diagtree.utils.errors import DiagtreeError, InputError, SyncError
from diagtree.utils.terminal import notify

Result = TypeVar("Result")

_SPARE_TOKENS = 256
_RESTARTS = 2  # for any one request
_ENVIRONMENT = {
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_LOGGING_LEVEL": "ERROR",
    # A forked copy of a process that has used torch's threads can hang.
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
}
_CPU_ENVIRONMENT = {
    # vLLM shares the cores with the critic, so its idle threads must sleep, and not spin.
    "GOMP_SPINCOUNT": "3000",
    "KMP_BLOCKTIME": "0",
    "TORCHDYNAMO_DISABLE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
}
_CPU_OPTIONS = {
    "block_size": 32,
    "distributed_executor_backend": "uni",
    # A request with a seed kills the CPU engine if its prompt is cut into chunks.
    "enable_chunked_prefill": False,
    "enforce_eager": True,
}


def _cache_bytes(model: Path, cache_gb: float, context_tokens: int, dtype: torch.dtype) -> int:
    """vLLM does not start unless its cache holds one whole context, and a block or two more."""
    shape = AutoConfig.from_pretrained(model, trust_remote_code=False)
    least = (context_tokens + _SPARE_TOKENS) * cached_numbers(shape) * dtype.itemsize
    if least > cache_gb * 2**30:
        notify(f"vLLM's cache is raised to {least / 2**30:.3g} GB, to hold one whole context")
    return max(least, int(cache_gb * 2**30))


async def _while_alive(engine: Any, call: Awaitable[Result]) -> Result:
    """A request that is made as the engine dies is never answered, even with an error."""
    from vllm.v1.engine.exceptions import EngineDeadError

    task = asyncio.ensure_future(call)
    try:
        while not (await asyncio.wait([task], timeout=1))[0]:
            if engine.errored:
                raise EngineDeadError
        return task.result()
    finally:
        task.cancel()


class VllmSampler(Sampler):
    def __init__(
        self,
        model: Path,
        cache_gb: float,
        context_tokens: int,
        dtype: torch.dtype,
        lora_rank: int | None,
    ) -> None:
        on_cpu = not torch.cuda.is_available()
        if lora_rank and dtype == torch.float32 and not on_cpu:
            raise InputError("on a GPU, vLLM runs adapters only with precision=bf16")
        for_cpu = _CPU_ENVIRONMENT | {"OMP_NUM_THREADS": str(torch.get_num_threads())}
        for name, value in (_ENVIRONMENT | (for_cpu if on_cpu else {})).items():
            os.environ.setdefault(name, value)
        # vLLM reads the environment as it is imported.
        from vllm import AsyncEngineArgs
        from vllm.config import WeightTransferConfig
        from vllm.config.lora import MaxLoRARanks
        from vllm.v1.engine.async_llm import AsyncLLM

        arguments = AsyncEngineArgs(
            model=str(model),
            dtype=str(dtype).removeprefix("torch."),
            load_format="safetensors",
            max_model_len=context_tokens,
            max_num_batched_tokens=max(context_tokens, 4096),
            kv_cache_memory_bytes=_cache_bytes(model, cache_gb, context_tokens, dtype),
            # The line above sizes the cache. This only says how much must be free at the start.
            gpu_memory_utilization=0.05,
            enable_lora=bool(lora_rank),
            max_lora_rank=min(rank for rank in get_args(MaxLoRARanks) if rank >= (lora_rank or 1)),
            enable_prefix_caching=True,
            skip_tokenizer_init=True,
            generation_config="vllm",  # or the model's own file could switch on top-p
            logprobs_mode="processed_logprobs",  # after the temperature
            disable_log_stats=True,
            use_tqdm_on_load=False,
            worker_extension_cls="diagtree.inference.vllm_worker.Extension",
            weight_transfer_config=WeightTransferConfig(backend="diagtree"),
            **(_CPU_OPTIONS if on_cpu else {}),
        )
        self._start = partial(AsyncLLM.from_engine_args, arguments)
        self._engine, self._dtype = self._start(), dtype
        self._restarting = asyncio.Lock()
        self._latest: PreTrainedModel | None = None
        self._ids = count(1)
        self._adapter: Any = None
        self._adapter_folder = TemporaryDirectory(prefix="diagtree-adapter-")

    async def sample(self, request: Request) -> Sample:
        return await self._surviving(partial(self._sample, request))

    async def load_weights(self, model: PreTrainedModel) -> None:
        self._latest = model
        await self._surviving(partial(self._load, model))

    async def aclose(self) -> None:
        self._adapter_folder.cleanup()
        self._shut_down()

    async def _surviving(self, call: Callable[[], Awaitable[Result]]) -> Result:
        """If the engine dies, the call is made again on a new one that has the latest weights."""
        from vllm.v1.engine.exceptions import EngineDeadError

        dead = None
        for _ in range(_RESTARTS + 1):
            try:
                async with self._restarting:
                    restart, engine = self._engine is dead, self._engine
                    if restart:
                        notify("warning: the vLLM engine has died, and is being started again")
                        self._shut_down()
                        self._engine = engine = await asyncio.to_thread(self._start)
                        self._adapter = None
                        if self._latest:
                            await _while_alive(engine, self._load(self._latest))
                return await _while_alive(engine, call())
            except EngineDeadError:
                dead = engine
        raise DiagtreeError(f"the vLLM engine died {_RESTARTS + 1} times; its log is above")

    async def _sample(self, request: Request) -> Sample:
        from vllm.sampling_params import RequestOutputKind, SamplingParams

        parameters = SamplingParams(
            max_tokens=request.max_tokens,
            temperature=request.temperature,
            seed=request.seed,
            stop_token_ids=list(request.stop_tokens),
            ignore_eos=True,
            logprobs=0,
            detokenize=False,
            output_kind=RequestOutputKind.FINAL_ONLY,
        )
        prompt = {"prompt_token_ids": list(request.prompt)}
        name = str(next(self._ids))
        stream = self._engine.generate(prompt, parameters, name, lora_request=self._adapter)
        [result] = [output async for output in stream]
        [reply] = result.outputs
        steps = zip(reply.token_ids, reply.logprobs, strict=True)
        logprobs = tuple(choices[token].logprob for token, choices in steps)
        return Sample(tuple(reply.token_ids), logprobs, result.num_cached_tokens or 0)

    async def _load(self, model: PreTrainedModel) -> None:
        if not await self._engine.reset_prefix_cache():
            raise SyncError("vLLM's cache cannot be reset while requests are in progress")
        await (self._swap_adapter(model) if is_adapted(model) else self._transfer(model))

    async def _transfer(self, model: PreTrainedModel) -> None:
        from vllm.distributed.weight_transfer.base import WeightTransferUpdateRequest

        await self._engine.start_weight_update()
        with TemporaryDirectory(prefix="diagtree-weights-") as folder:
            for piece in plain_pieces(model):
                narrow = {name: one.to(self._dtype) for name, one in piece.items()}
                file = write_piece(model, narrow, Path(folder))
                await self._engine.update_weights(WeightTransferUpdateRequest({"path": str(file)}))
                file.unlink()  # never written over: vLLM may have it mapped until a layer is whole
        await self._engine.finish_weight_update()

    async def _swap_adapter(self, model: PreTrainedModel) -> None:
        """vLLM knows an adapter by its number, so each gets a new one."""
        from vllm.lora.request import LoRARequest

        if self._adapter:
            await self._engine.remove_lora(self._adapter.lora_int_id)
        number, folder = next(self._ids), self._adapter_folder.name
        save_adapter(model, Path(folder))
        self._adapter = LoRARequest(f"actor-{number}", number, folder)
        await self._engine.add_lora(self._adapter)

    def _shut_down(self) -> None:
        self._engine.shutdown()
        # Its destructor would shut down again as Python exits, and print a traceback.
        self._engine.shutdown = lambda: None
