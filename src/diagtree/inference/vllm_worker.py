"""Imported by vLLM's worker before it loads the model: our back end for its weight transfer.

Of vLLM's own back ends, NCCL's needs the sender on another GPU, and CUDA IPC's needs pickles.
"""

from dataclasses import dataclass

from safetensors.torch import load_file
from vllm.distributed.weight_transfer import WeightTransferEngine, WeightTransferEngineFactory
from vllm.distributed.weight_transfer.base import WeightTransferInitInfo, WeightTransferUpdateInfo
from vllm.model_executor.model_loader.reload import (
    finalize_layerwise_reload,
    initialize_layerwise_reload,
)


@dataclass
class PieceFile(WeightTransferUpdateInfo):  # type: ignore[misc]
    path: str


class FromFiles(WeightTransferEngine):  # type: ignore[misc]
    """Each piece is a safetensors file that lasts only until it is read."""

    init_info_cls, update_info_cls = WeightTransferInitInfo, PieceFile

    def init_transfer_engine(self, init_info: WeightTransferInitInfo) -> None:
        """There is nothing to connect to."""

    def start_weight_update(self) -> None:
        """The tables are written in place: a layerwise reload would make a second of each."""
        initialize_layerwise_reload(self.model.model.layers)

    def receive_weights(self, update_info: PieceFile) -> None:
        self.model.load_weights(load_file(update_info.path).items())

    def finish_weight_update(self) -> None:
        finalize_layerwise_reload(self.model.model.layers, self.model_config)
        # On a CPU the output layer multiplies by a packed copy, which would stay the old one.
        head = self.model.lm_head
        head.cpu_linear = None  # so that the old copy is freed first
        head.quant_method.process_weights_after_loading(head)

    def shutdown(self) -> None:
        """It holds nothing."""


WeightTransferEngineFactory.register_engine("diagtree", FromFiles)


class Extension:
    """vLLM asks for a class. The import of this module is all that is needed."""
