"""Every shipped patch, on the published wheel of every version that it claims to fit."""

import ast
import asyncio
import contextlib
import dataclasses
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.provision.build import patching
from ansible_collections.hearth.sglang.plugins.plugin_utils import shipped

from tests.integration.build.support import wheel

CLAIMS = [(name, version) for name in shipped.patch_names() for version in shipped.patch_texts(name)]
COMMUNICATORS = "sglang/srt/distributed/device_communicators"


def unpack(name, version, folder):
    patch = shipped.patch(name, version)
    with wheel(version) as archive:
        archive.extractall(folder, patching.installed_paths(patch))
    return patch


def definition(path, name, scope):
    """Run one definition of a file, without its decorators and the file's imports."""
    [node] = [node for node in ast.parse(path.read_text()).body if getattr(node, "name", None) == name]
    node.decorator_list = []
    exec(f"from __future__ import annotations\n{ast.unparse(node)}", scope)
    return scope[name]


@pytest.mark.parametrize(("name", "version"), CLAIMS)
def test_it_applies_and_is_then_recognised(name, version, tmp_path):
    patch = unpack(name, version, tmp_path)
    states = patching.apply([patch, patch], tmp_path, installed=True)
    assert [state["state"] for state in states] == ["applied", "upstream"]
    for path in patching.installed_paths(patch):
        ast.parse((tmp_path / path).read_text())


@pytest.mark.parametrize("version", ["0.5.11", "0.5.23"])
def test_sm120_gets_the_two_shot_all_reduce(version, tmp_path):
    """SGLang's own communicator, over a torch that reports eight cards without multicast."""

    def communicator(capability):
        scope = {name: MagicMock() for name in ("torch", "dist", "torch_symm_mem", "logger", "envs", "get_exec")}
        scope["torch"].cuda.get_device_capability.return_value = (capability, 0)
        scope["dist"].get_world_size.return_value = 8
        scope["torch_symm_mem"].rendezvous.return_value.multicast_ptr = 0
        scope["torch_symm_mem_available"] = True
        exec((tmp_path / COMMUNICATORS / "all_reduce_utils.py").read_text(), scope)
        made = definition(tmp_path / COMMUNICATORS / "torch_symm_mem.py", "TorchSymmMemCommunicator", scope)
        return made(MagicMock(), 0), scope["torch"].ops.symm_mem

    patch = unpack("sm120-all-reduce", version, tmp_path)
    with pytest.raises(KeyError) if version == "0.5.11" else contextlib.nullcontext():
        assert communicator(12)[0].disabled
    patching.apply([patch], tmp_path, installed=True)
    assert communicator(9)[0].disabled
    sm120, kernels = communicator(12)
    assert not sm120.disabled
    sm120.all_reduce(MagicMock(device=sm120.device, dtype=sm120.dtype, numel=lambda: 8, element_size=lambda: 2))
    assert [call[0] for call in kernels.method_calls] == ["two_shot_all_reduce_"]


def test_0_5_11_no_longer_shows_its_keys(tmp_path):
    def shown():
        source = ast.parse((tmp_path / "sglang/srt/server_args.py").read_text())
        [real] = [node for node in source.body if getattr(node, "name", None) == "ServerArgs"]
        fields = [ast.unparse(n) for n in real.body if isinstance(n, ast.AnnAssign) and "api_key" in n.target.id]
        scope = {"dataclasses": dataclasses, "Optional": list, "__version__": "", "__name__": __name__}
        exec("@dataclasses.dataclass\nclass ServerArgs:\n " + "\n ".join(fields), scope)
        args = scope["ServerArgs"]("hunter2", "hunter2")
        manager = SimpleNamespace(server_args=args, get_internal_state=lambda: asyncio.sleep(0, [vars(args)]))
        scope["_global_state"] = SimpleNamespace(tokenizer_manager=manager, scheduler_info={})
        endpoint = definition(tmp_path / "sglang/srt/entrypoints/http_server.py", "server_info", scope)
        return f"{args} {asyncio.run(endpoint())}"

    patch = unpack("redact-api-keys", "0.5.11", tmp_path)
    assert shown().count("hunter2") == 6
    patching.apply([patch], tmp_path, installed=True)
    assert "hunter2" not in shown()
