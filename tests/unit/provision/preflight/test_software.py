"""The example inventory's service, and an image, on a fresh server of each supported system."""

import pytest
import yaml
from ansible_collections.hearth.sglang.plugins.module_utils.base.layout import Layout
from ansible_collections.hearth.sglang.plugins.module_utils.provision.build import api as engines
from ansible_collections.hearth.sglang.plugins.module_utils.provision.build import cdi, resolve
from ansible_collections.hearth.sglang.plugins.module_utils.provision.cuda import api as cuda
from ansible_collections.hearth.sglang.plugins.module_utils.provision.preflight import software
from ansible_collections.hearth.sglang.plugins.module_utils.provision.preflight.request import Request
from ansible_collections.hearth.sglang.plugins.plugin_utils.inventory import api as inventory

from tests.doubles.gpu.toolkit import install_toolkit
from tools.checkout import ROOT

PYTHONS = {"ubuntu 22.04": "3.10", "ubuntu 24.04": "3.12", "debian 12": "3.11", "debian 13": "3.13", "rhel 9.6": "3.9"}
CLOSED = {"find_links": ["/srv/wheels"]}


def example(**keys):
    (service,) = yaml.safe_load((ROOT / "inventories/gpu/group_vars/gpu.yml").read_text())["sglang_services"]
    return inventory.resolve({"sglang_services": [{**service, "standby": False, **keys}]})["services"][0]


class Server:
    def __init__(self, root, monkeypatch):
        self.root, self.patch, self.layout = root, monkeypatch, Layout(root / "opt", root / "state")
        monkeypatch.setenv("PATH", str(root / "bin"))
        monkeypatch.setattr("platform.machine", lambda: "x86_64")
        monkeypatch.setattr(cdi, "SPECS", (root / "run.yaml", root / "etc.yaml"))
        monkeypatch.setattr(cdi, "REFRESH_SETTINGS", root / "refresh.env")
        self.runs("debian 12")

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)
        (self.root / name).chmod(0o755)

    def runs(self, system):
        self.write("etc/os-release", "ID={}\nVERSION_ID={}\n".format(*system.split()))
        self.patch.setattr(resolve, "host_python", lambda minor: minor == PYTHONS.get(system))
        return self

    def has(self, program, version, info=""):
        self.write(f"bin/{program}", f"#!/bin/sh\n[ $1 = info ] && echo '{info}' || echo {program} version {version}\n")

    def __call__(self, service, build=(), toolkit=(), capability="12.0", built=False):
        settings = {"cuda": dict(toolkit), "sglang_build": dict(build), "nvidia_driver": {"manage": True}}
        request = Request(
            {"gpus": [{"compute_capability": capability}]},
            self.layout,
            [service],
            installs_cuda="image" not in service["engine"],
            unbuilt=[] if built else [service["name"]],
            settings=settings,
            root=self.root,
        )
        return [f"{each['level']} {each['code']}" for each in software.check(request)]


@pytest.fixture
def server(tmp_path, monkeypatch):
    return Server(tmp_path, monkeypatch)


@pytest.fixture(scope="module")
def wheel():
    return example()


@pytest.fixture(scope="module")
def image():
    return example(engine={})


def test_the_example_is_a_locked_wheel_whose_flags_that_version_has(image):
    service = example()
    assert "image" in image["engine"]
    assert set(service["engine"]) == {"version", "lock", "patches"}
    assert service["args"] == image["args"]


@pytest.mark.parametrize("system", PYTHONS)
def test_the_example_passes_everywhere_and_a_closed_network_needs_a_python(server, wheel, system):
    fetches = system in ("ubuntu 22.04", "debian 13")
    assert server.runs(system)(wheel) == ["info python"] * fetches
    assert server(wheel, CLOSED) == ["error python"] * fetches
    assert server(wheel, {**CLOSED, "environment": {"UV_PYTHON_INSTALL_MIRROR": "file:///srv"}}) == []
    assert cuda.source(server.layout, {}, server.root) == ("wheels" if system == "debian 13" else "repository")


def test_a_lock_is_refused_on_another_python_or_machine(server, wheel):
    assert server.runs("debian 13")({**wheel, "engine": {**wheel["engine"], "python": "3.13"}}) == ["error lock"]
    server.patch.setattr("platform.machine", lambda: "aarch64")
    assert server.runs("debian 12")(wheel) == ["error lock"]


def test_a_toolkit_that_cannot_be_had_is_refused(server, wheel):
    server.runs("debian 13")
    assert server(wheel, toolkit={"source": "repository"}, built=True) == ["error cuda-repository"]
    assert server(wheel, toolkit={"source": "repository", "version": "13.1"}, built=True) == []
    assert server(wheel, toolkit={"source": "existing", "home": "/nowhere"}, built=True) == ["error cuda-missing"]


def test_releases_on_debian_13_keep_the_toolkit_that_they_have(server):
    def source(**settings):
        return cuda.source(server.layout, settings, server.runs("debian 13").root)

    assert source(manage=False) == "repository"
    install_toolkit(server.root)
    assert source() == "repository"
    (server.layout.opt / "cuda/13.0").mkdir(parents=True)
    assert source() == "wheels"
    server.write(cuda.proof_path(server.layout, "/usr/local/cuda-13.0"), "{}")
    assert source() == "repository"


@pytest.mark.parametrize("system", [*PYTHONS, "ubuntu 26.04"])
def test_an_image_is_refused_where_it_could_get_no_gpu(server, image, system):
    refusals = {"ubuntu 22.04": ["error podman-old"], "ubuntu 26.04": ["error container-toolkit"]}
    assert server.runs(system)(image) == refusals.get(system, [])


@pytest.mark.parametrize(
    ("runtime", "version", "folders", "works"),
    [
        ("podman", "3.4.4", "", False),
        ("podman", "4.3.1", "", True),
        ("docker", None, "", False),
        ("docker", "24.0.7, build afdd53b", "", False),
        ("docker", "27.5.1, build 9f9e405", "[]", False),
        ("docker", "27.5.1, build 9f9e405", '["/etc/cdi","/var/run/cdi"]', True),
    ],
)
def test_an_installed_runtime_is_asked(server, image, runtime, version, folders, works):
    if version:
        server.has(runtime, version, folders)
    found = server.runs("ubuntu 22.04")({**image, "engine": {**image["engine"], "runtime": runtime}})
    assert found == ([] if works else ["error container-runtime"])


def test_a_spec_that_no_build_will_mend_is_named(server, image):
    server.write("run.yaml", "additionalGids: [44]")
    server.has("podman", "4.9.3")
    assert (server(image), server(image, built=True)) == ([], ["warning container-cdi"])
    server.has("podman", "5.4.2")
    assert server(image, built=True) == []


def test_the_owners_feature_flags_are_kept(server):
    server.has("podman", "4.9.3")
    server.has("nvidia-ctk", "nvidia.com/gpu=GPU-0")
    server.write("refresh.env", f'A=b\n{cdi.FLAGS}="one,two"')
    cdi.offer_gpus("podman")
    cdi.offer_gpus("podman")
    lines = [line for line in cdi.REFRESH_SETTINGS.read_text().splitlines() if not line.startswith("#")]
    assert lines == ["A=b", f'{cdi.FLAGS}="one,two"', f"{cdi.FLAGS}=one,two,{cdi.NO_GIDS}"]


def test_an_image_is_charged_to_the_disks_that_will_hold_it(server, image, wheel):
    places = engines.disk_places([image["engine"], wheel["engine"]], server.layout, {})
    assert set(places) == {"/var/lib/containers/storage", "/var/tmp", str(server.layout.builds)}
    assert places[str(server.layout.builds)] == engines.DISK["environment"]
    server.write("bin/podman", "#!/bin/sh\n[ $1 = info ] && echo /data/images\n")
    moved = engines.disk_places([image["engine"]], server.layout, {"environment": {"TMPDIR": "/data/tmp"}})
    assert set(moved) == {"/data/images", "/data/tmp"}


def test_a_b200_is_told_of_the_kernels_that_its_lock_lacks(server, wheel):
    assert server(wheel, capability="10.0") == ["warning flashinfer-cubin"]
    assert server({**wheel, "engine": {**wheel["engine"], "packages": ["flashinfer-cubin"]}}, capability="10.0") == []


@pytest.mark.parametrize(("label", "enforcing", "refusals"), [("default", 1, 2), ("default", 0, 0), ("usr", 1, 0)])
def test_selinux_would_deny_a_folder_that_is_not_labelled(server, wheel, label, enforcing, refusals):
    server.write("sys/fs/selinux/enforce", str(enforcing))
    server.patch.setattr("os.getxattr", lambda path, name: f"system_u:object_r:{label}_t:s0\0".encode())
    assert server(wheel) == ["error selinux"] * refusals
