"""Which plan a row of trees gets."""

import torch
from torch import Tensor
from transformers import PreTrainedModel

from diagtree.models.attention import Plan, Planner
from diagtree.models.attention.blocks import plan_blocks
from diagtree.models.attention.flex import plan_flex
from diagtree.models.attention.runs import plan_runs
from diagtree.models.loading import head_size
from diagtree.utils.terminal import notify

# The mean queries a key, below which a call for each run costs more than copying the keys.
_LONG = 64
# The same for a run's mean pairs of a query and a key. Lessons make many runs of one token.
_WORTH_A_CALL = 3000
_TOLERANCE = {torch.float32: 1e-3, torch.bfloat16: 3e-2}


def plan_on_cpu(ends: Tensor) -> Plan:
    pairs = int((ends - torch.arange(len(ends))).sum())
    least = max(_LONG * len(ends), _WORTH_A_CALL * len(ends.unique_consecutive()))
    return plan_runs(ends) if pairs >= least else plan_blocks(ends, 32)


def fastest_planner(model: PreTrainedModel, dtype: torch.dtype) -> Planner:
    if model.device.type == "cpu":
        return plan_on_cpu
    return checked(plan_flex, model, dtype)


def checked(planner: Planner, model: PreTrainedModel, dtype: torch.dtype) -> Planner:
    """`planner`, if its outputs and gradients match the plain plan's at this model's shape."""
    try:
        # Two lengths: the second gets the kernel that serves every length.
        error = max(_error(planner, model, dtype, scale) for scale in (3, 5))
        fault = None if error <= _TOLERANCE[dtype] else f"is off by a relative {error:.2g}"
    except RuntimeError as failure:
        fault = f"does not run ({str(failure).splitlines()[0]})"
    if fault is None:
        return planner
    notify(f"warning: the fast attention {fault}, so training uses the plain, slower one")
    return plan_blocks


def _error(planner: Planner, model: PreTrainedModel, dtype: torch.dtype, scale: int) -> float:
    # A prompt with two children, of which the first has two of its own. Then a second prompt.
    lengths, ends = torch.tensor([[70, 21, 9, 33, 50, 40], [183, 133, 100, 133, 183, 223]]) * scale
    ends = ends.repeat_interleave(lengths).to(model.device)
    size, config = head_size(model), model.config
    generator = torch.Generator().manual_seed(0)
    upstream, *inputs = (
        torch.randn(len(ends), heads, size, generator=generator).to(model.device, dtype)
        for heads in [config.num_attention_heads] * 2 + [config.num_key_value_heads] * 2
    )
    query, key, value = (part.requires_grad_() for part in inputs)
    results = []
    for plan in (planner(ends), plan_blocks(ends)):
        output = plan.attend(0, query, key, value, size**-0.5)
        with torch.no_grad():  # the reference's, which is a kernel of its own
            alone = plan.attend(0, query.detach(), key.detach(), value.detach(), size**-0.5)
        results.append([alone, output.detach(), *torch.autograd.grad(output, inputs, upstream)])
    errors = [(ours - plain).norm() / plain.norm() for ours, plain in zip(*results, strict=True)]
    return float(torch.stack(errors).nan_to_num(torch.inf).max())
