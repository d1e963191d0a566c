import re

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.provision.build import identity, resolve
from ansible_collections.hearth.sglang.plugins.plugin_utils import shipped


def test_a_patch_is_chosen_by_version():
    texts = {version: shipped.patch("redact-api-keys", version)["content"] for version in ("0.5.11", "0.5.23", None)}
    assert texts["0.5.11"] != texts["0.5.23"] == texts[None]


@pytest.mark.parametrize(
    ("name", "version", "says"),
    [
        ("sm120-allreduce", "0.5.23", "Did you mean sm120-all-reduce?"),
        ("../README", None, "No shipped patch"),
        ("redact-api-keys", "1.0.1", "needs no patch redact-api-keys from 1.0.1 on"),
        ("redact-api-keys", "0.5.15", "fits SGLang 0.5.11, 0.5.23, not 0.5.15"),
    ],
)
def test_a_wrong_patch_is_refused(name, version, says):
    with pytest.raises(HearthError, match=re.escape(says)):
        shipped.patch(name, version)


def test_other_versions_have_no_lock_or_flags():
    assert shipped.lock("0.0.1") is None


@pytest.mark.parametrize("version", ["0.5.11", "0.5.23"])
def test_a_lock_is_exact_hashed_and_one_cuda_set(version):
    lines = identity.requirement_lines(shipped.lock(version))
    assert all(re.fullmatch(r"[\w-]+==[\w.]+( --hash=sha256:[0-9a-f]{64})+", line) for line in lines)
    pins = dict(line.split()[0].split("==") for line in lines)
    assert pins["sglang"] == version
    assert {name for name, pin in pins.items() if re.search(r"\d(a|b|rc|\.dev)\d", pin)} == {
        "flash-attn-4"
    }  # asked for
    cuda = {*resolve.CUDA_COMPILER, "cuda-toolkit", "nvidia-cuda-runtime", "nvidia-cuda-nvrtc"}
    assert {pins[name][:5] for name in cuda & set(pins)} == {"13.0."}
