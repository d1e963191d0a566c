"""A new image is asked, from a container, whether CUDA starts there."""

import sys
from contextlib import closing

import pytest
from ansible_collections.hearth.sglang.plugins.module_utils.base.errors import HearthError
from ansible_collections.hearth.sglang.plugins.module_utils.base.layout import Layout
from ansible_collections.hearth.sglang.plugins.module_utils.provision.build import api, cdi

from tests.doubles.gpu.rig import Rig

IMAGE = "localhost/empty@sha256:" + "0" * 64
# Its container is this machine's Python with no packages, and sees the GPUs only if it is given them.
# tests/integration/site/test_containers.py builds an image with real Podman.
PODMAN = f"""#!/bin/sh
case "$*" in
  --version) echo podman version 5.4.2; exit ;;
  "image inspect "*) echo '[{{}}]'; exit ;;
  "run "*--device=nvidia.com/gpu=all*) ;;
  *) exit 125 ;;
esac
until [ "$1" = python3 ]; do shift; done
shift
exec {sys.executable} -IS "$@"
"""


@pytest.fixture
def rig(tmp_path, monkeypatch):
    with closing(Rig(tmp_path, monkeypatch)) as made:
        yield made


@pytest.mark.parametrize(
    ("status", "failure"),
    [
        (803, r"(?s)failed to reach the GPUs from a container.*CUDA error 803.*nvidia-ctk cdi list"),
        (0, "failed to find SGLang"),  # the step after it
    ],
)
def test_an_image_in_which_cuda_does_not_start_is_discarded(rig, tmp_path, monkeypatch, status, failure):
    rig.install(1)
    rig.switch(init_status=status)
    rig.write("usr/bin/podman", PODMAN, 0o755)
    rig.write("usr/bin/nvidia-ctk", "#!/bin/sh\necho nvidia.com/gpu=GPU-0\n", 0o755)
    rig.write("dev/nvidiactl", "")
    monkeypatch.setattr(cdi, "NVIDIA_DEVICE", tmp_path / "dev/nvidiactl")
    layout = Layout(tmp_path / "opt", tmp_path / "state")
    with pytest.raises(HearthError, match=failure):
        api.ensure({"image": IMAGE}, layout, {})
    assert api.stored(layout) == []
