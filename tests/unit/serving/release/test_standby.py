"""How a release is to wait, by the real fit estimate; and what the key does to a service and its unit."""

from types import SimpleNamespace

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.provision.build.launch import cuda_runtime
from ansible_collections.hearth.sglang.plugins.module_utils.serving.actions.read_ahead import first_bytes
from ansible_collections.hearth.sglang.plugins.module_utils.serving.release.standby import choose
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.fit.api import estimate
from ansible_collections.hearth.sglang.plugins.module_utils.sglang.sleep import EVERYTHING, FLAGS, POOLS

from tests.unit.agent.samples import inventory, machine_in, release

GB = 10**9
LLAMA = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "vocab_size": 128256,
    "max_position_embeddings": 32768,
    "torch_dtype": "bfloat16",
}


def service(**keys):
    return inventory({"name": "chat", "model": "org/name", "gpus": [0], **keys})["wanted"]["services"][0]


@pytest.fixture
def choice(tmp_path):
    def chosen(card_gb, old=None, args=None, gpus=("A",), taken=(), unified=False, **config):
        """A model of 16 GB is replaced by itself."""
        files = [{"path": "model.safetensors", "size": 16_060_000_000}]
        described = {"config": LLAMA, "quantization_config": None, "files": files}
        machine, new = machine_in(tmp_path, **config), service(standby=True, args=args or {})
        machine.checkpoints = SimpleNamespace(describe=lambda *_: described)
        card = {"memory_total": int(card_gb * GB), "compute_capability": "9.0", "unified": unified}
        candidate = SimpleNamespace(identity=SimpleNamespace(id="new", gpus=list(gpus), cluster=None, gpu_share=None))

        def fit(less):
            return estimate(new, described, [{**card, "memory_total": card["memory_total"] - less}])

        leaving = release(**{"gpus": ["A"], "args": new["args"], **(old or {})})
        return choose(machine, leaving, candidate, [card], taken, fit)

    return chosen


def test_weights_stay_on_the_card_only_if_the_new_pool_does_not_pay_for_them(choice):
    assert choice(85, args={"max-total-tokens": 100_000}).rest["tags"] == POOLS
    rest = choice(85).rest
    assert rest["tags"] == EVERYTHING and 15 * GB < rest["copy"] < 17 * GB and 3 * GB < rest["stays"] < 4 * GB


def test_on_other_cards_it_stays_loaded_even_without_the_flags(choice):
    assert choice(85, old={"args": {}}, gpus=["B"]).rest["tags"] == []


@pytest.mark.parametrize(
    ("given", "why"),
    [
        ({"card_gb": 25, "args": {"mem-fraction-static": 0.85}}, "that it would leave on each card"),
        ({"old": {"args": {}}}, "from the following change on"),
        ({"old": {"gpus": ["A", "B"]}}, "sglang_service_standby_ranks"),
        ({"old": {"cluster": {"rank": 0}}, "standby_ranks": True}, "several hosts"),
        ({"gpus": ["B"], "taken": ["A"]}, "wanted for something else"),
        ({"unified": True}, "no memory but the host's"),
    ],
)
def test_otherwise_it_is_stopped_with_a_reason(choice, given, why):
    rest, why_not = choice(**{"card_gb": 85, **given})
    assert rest is None and why in why_not


def test_several_ranks_sleep_once_the_user_opts_in(choice):
    assert choice(85, old={"gpus": ["A", "B"]}, standby_ranks=True).rest["tags"]


def test_the_key_adds_the_flags_only_on_a_gpu():
    assert service(standby=True)["args"] == {**service()["args"], **dict.fromkeys(FLAGS, True)}
    assert service(standby=True, device="cpu", gpus=[])["args"] == service(device="cpu", gpus=[])["args"]
    with pytest.raises(HearthError, match="expandable_segments"):
        service(standby=True, env={"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"})


def test_the_memory_saver_gets_pytorchs_own_cuda_runtime_before_the_toolkits(tmp_path):
    build, toolkit = {"python": str(tmp_path / "bin/python")}, str(tmp_path / "cuda")
    assert cuda_runtime(build, toolkit) is None
    for folder in (tmp_path / "cuda/lib64", tmp_path / "lib/python3.12/site-packages/nvidia/cu13/lib"):
        folder.mkdir(parents=True)
        (folder / "libcudart.so.13").touch()
        assert cuda_runtime(build, toolkit) == str(folder / "libcudart.so.13")


def test_no_more_is_read_ahead_than_there_is_room_for():
    sizes = {"a": 5, "b": 5, "c": 5}
    assert [first_bytes(sizes, room) for room in (-1, 7, 99)] == [{}, {"a": 5, "b": 2}, sizes]
