"""The controller on the GPU host itself: installed from git, in an empty folder, with no ansible.cfg."""

import json
import shutil
import subprocess
import sysconfig

import pytest

from tests.doubles.gpu import torch_double
from tests.rig.machine import Machine, dress
from tests.rig.site import VARIABLES, Outcome, service
from tools import checkout, testhost


def install_from_git(folder, target):
    def run(*argv):
        subprocess.run(argv, cwd=folder, env=checkout.environment(), stdin=subprocess.DEVNULL, check=True)

    checkout.copy_to(folder)
    run("git", "init", "--quiet")
    run("git", "add", "--all")
    run("git", "-c", "user.name=test", "-c", "user.email=test@example.invalid", "commit", "-qm", "All")
    run("ansible-galaxy", "collection", "install", "--offline", "--force", "-p", target, f"git+file://{folder}")


@pytest.mark.long
def test_two_cards_with_a_disk_cache_are_served_changed_and_rolled_back(tmp_path):
    with testhost.up(f"local-{checkout.TAG}", binds={sysconfig.get_path("purelib"): "/mnt/ansible"}) as host:
        dress(host)
        machine = Machine(host)
        install_from_git(tmp_path, host.root / "usr/share/ansible/collections")
        (host.root / "srv/meminfo").write_text("MemTotal: 264000000 kB\nMemAvailable: 200000000 kB\n")
        machine.sh("mount --bind /srv/meminfo /proc/meminfo")  # a cache needs more than a test machine has free
        (host.root / "srv/torch").mkdir()
        shutil.copy(torch_double.__file__, host.root / "srv/torch/torch.py")

        def play(playbook, env=None, args=None):
            keys = {"gpus": "0,1", "env": {"PYTHONPATH": "/srv/torch", **(env or {})}, "args": args or {}}
            variables = {
                **VARIABLES,
                "sglang_services": [service(allow_downtime=True, **keys)],
                "sglang_service_all_reduce_timeout": 8,
                "sglang_cache_host_memory_gb": 2,
                "sglang_cache_disk_gb": 1,
                "hearth_cache_dir": "/srv/other disk/cache",
            }
            inventory = {"gpu": {"hosts": {"localhost": {"ansible_connection": "local"}}, "vars": variables}}
            (host.root / "srv/hosts.json").write_text(json.dumps(inventory))
            ansible = f"PYTHONPATH=/mnt/ansible python3 -m ansible playbook hearth.sglang.{playbook} -i /srv/hosts.json"
            done = host.run(["su", testhost.SUDO_USER, "-c", f"cd $(mktemp -d) && {ansible} 2>&1"], check=False)
            print(done.stdout)
            return Outcome(done.returncode, done.stdout)

        assert play("site").status == 0
        first = machine.release("chat")
        assert (first["args"]["tp-size"], first["args"]["hicache-size"]) == (2, 1)
        page = host.root / first["caches"][1].lstrip("/") / "page.bin"
        with page.open("wb") as sparse:
            sparse.truncate(2 * 10**9)  # twice the disk budget

        hung = play("site", env={"FAKE_ALL_REDUCE": "hang"})
        assert hung.status and hung.says("NCCL_P2P_DISABLE")
        assert machine.release("chat") == first and machine.serves_exactly_what_is_committed()

        greedy = play("site", env={"DOUBLE_FAULTS": "cache_twice"})
        assert greedy.status and greedy.says("allocated 4 GB of host memory in 4 pool(s), and its budget is 2 GB")
        assert not page.exists()

        assert play("site", args={"kv-cache-dtype": "fp8_e4m3"}).status == 0
        (jit, kv), (same_jit, other_kv) = first["caches"], machine.release("chat")["caches"]
        assert jit == same_jit and kv != other_kv and other_kv.startswith("/srv/other disk/cache/kv/")

        assert play("rollback").status == 0
        assert machine.release("chat") == first and machine.serves_exactly_what_is_committed()
