"""Run by SGLang's Python: the collection's `check` question for several command lines, on cards that are not here.

Reads {case: {"argv": [...], "env": {...}}} and prints {case: answer} as its last line. Importing takes half a minute,
so the cases share a process. PyTorch reports eight RTX PRO 6000, and no kernel is loaded.
"""

import importlib.machinery
import json
import os
import runpy
import sys
from types import SimpleNamespace
from unittest import mock

import torch

questions = runpy.run_path(sys.argv[1])
cases = json.load(sys.stdin)
CARD = SimpleNamespace(
    name="NVIDIA RTX PRO 6000 Blackwell Server Edition",
    major=12,
    minor=0,
    total_memory=97887 * 2**20,
    multi_processor_count=188,
    shared_memory_per_block_optin=101376,
)
torch.cuda.is_available, torch.cuda.device_count = lambda: True, lambda: 8
torch.cuda.get_device_properties = lambda device=None: CARD


class NoKernels:
    """Stands in for the packages that cannot be imported without NVIDIA's driver."""

    def find_spec(self, name, path=None, target=None):
        if name.partition(".")[0] in ("sgl_kernel", "deep_gemm", "deep_ep"):
            return importlib.machinery.ModuleSpec(name, self, is_package=True)
        return None

    def create_module(self, spec):
        return mock.MagicMock(__path__=[], __spec__=spec)

    def exec_module(self, module):
        pass


sys.meta_path.insert(0, NoKernels())
answers = {}
for name, case in cases.items():
    with mock.patch.dict(os.environ, {**case["env"], "CUDA_VISIBLE_DEVICES": "0,1,2,3,4,5,6,7"}):
        answers[name] = questions["check"](case["argv"])
print(json.dumps(answers))
