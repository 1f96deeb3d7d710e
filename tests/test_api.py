"""The Python API as a guest in its caller's process."""

import json
import platform
import subprocess
import sys

import pytest

from helpers import RECORD

CALLER = """
import ctypes, json, os, sys
import torch, transformers
import diagtree

class Heap(ctypes.Structure):
    _fields_ = [(f"field{place}", ctypes.c_size_t) for place in range(10)]

def maps_large_blocks():
    libc = ctypes.CDLL(None)
    libc.mallinfo2.restype = Heap
    libc.malloc.restype = ctypes.c_void_p
    before = libc.mallinfo2().field4
    block = ctypes.c_void_p(libc.malloc(2**30))  # larger than any gap in the heap
    mapped = libc.mallinfo2().field4 >= before + 2**29
    libc.free(block)
    return mapped

def settings():
    logging = transformers.logging
    shown = [logging.get_verbosity(), logging.is_progress_bar_enabled()]
    shown.append(torch.backends.cuda.cudnn_sdp_enabled())
    return [maps_large_blocks(), torch.get_num_threads(), "DS_ACCELERATOR" in os.environ, *shown]

os.environ.pop("DS_ACCELERATOR", None)
torch.set_num_threads(3)
model, case, seen = sys.argv[1], diagtree.Case(**json.loads(sys.argv[2])), [settings()]
diagtree.grow_tree(model, case, "actions=ask", "engine.cache_gb=0.1")
seen.append(settings())
diagtree.evaluate(model, [case], "threads=1", "engine.cache_gb=0.1")
seen.append(settings())
from diagtree.models.loading import prepare_torch
prepare_torch(1)
print(json.dumps([*seen, settings()]))
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it reads glibc's allocator")
def test_the_api_leaves_the_allocator_threads_and_logging_as_they_were(sft_folder, tmp_path):
    command = [sys.executable, "-c", CALLER, sft_folder, json.dumps(RECORD)]
    *callers, ours = json.loads(subprocess.check_output(command, cwd=tmp_path))
    assert callers == [[True, 3, False, 30, True, True]] * 3
    assert ours == [False, 1, True, 40, False, False]
