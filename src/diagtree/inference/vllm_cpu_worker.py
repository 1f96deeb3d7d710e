"""Imported by vLLM's CPU worker before it loads the model.

oneDNN keeps its own packed copy of the weights. With it, reloading a model with tied embeddings
reports success and gives wrong log-probs.
"""

from vllm import _custom_ops

_custom_ops._supports_onednn = False


class WithoutPrepacking:
    """vLLM asks for a class. The import above is all that is needed."""
