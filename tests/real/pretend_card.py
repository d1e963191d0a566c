"""Run by SGLang's Python: the collection's two questions, on eight RTX PRO 6000 that are not here.

Its argument is questions.py. It reads {case: {"argv": [...], "env": {...}}} and prints the answers as its last line.
Importing takes half a minute, so the cases share a process. No kernel is loaded.
"""

import argparse
import importlib.machinery
import json
import os
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch

questions = runpy.run_path(sys.argv[1])
cases = json.load(sys.stdin)
CARD = SimpleNamespace(
    name="NVIDIA RTX PRO 6000 Blackwell Server Edition",
    major=12,
    minor=0,
    is_integrated=0,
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
        answers[name] = questions["check"](case["argv"], Path(sys.argv[1]).with_name("foresight.py").read_text())

parser = argparse.ArgumentParser()
sys.modules["sglang.srt.server_args"].ServerArgs.add_cli_args(parser)
fields = {flag[2:]: action.dest for flag, action in parser._option_string_actions.items()}
parsed = {}
for name, case in cases.items():
    if answers[name].startswith(questions["PASSED"]):
        values = vars(parser.parse_args(case["argv"]))
        parsed[name] = {flag: values.get(field) for flag, field in fields.items()}
try:
    allocation = str(torch.zeros(1, device="cuda"))
except BaseException as error:
    allocation = str(error)
found = {"answers": answers, "parsed": parsed, "fields": sorted(fields.values()), "allocation": allocation}
print(json.dumps({**found, "description": questions["describe"]()}, default=str))
