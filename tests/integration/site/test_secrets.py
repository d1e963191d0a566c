"""A service's secrets reach its engine, and nothing that an operator or another account reads."""

from tests.rig.machine import Machine, dress
from tests.rig.site import Site, service
from tests.unit.docs import manual
from tools import checkout, testhost

CANARY = "telltale"


def with_secrets(served, **keys):
    env = {"ODD": f"{CANARY}-one-{served}", "STORE": f"https://me:{CANARY}-two@store.invalid"}
    args = {"hicache-storage-backend-extra-config": {"password": f'{CANARY} "three"'}}
    return service(served=served, env=env, args=args, secrets=["ODD"], allow_downtime=True, **keys)


def test_a_secret_reaches_only_its_engine(tmp_path):
    with testhost.up(f"secrets-{checkout.TAG}") as host:
        dress(host, gpus=1)
        machine, site = Machine(host), Site(tmp_path, {"one": host})
        printed = site.want(with_secrets("v1")).run("site", "--diff", "-vvv").output
        release = machine.release("chat")
        info = machine.sh(f"curl -sH 'Authorization: Bearer {release['key']}' 127.0.0.1:{release['port']}/server_info")
        engine = machine.sh("pgrep -nf 'releases/chat.*serve[.]py'")
        assert "three" in info and f"ODD={CANARY}-one-v1" in machine.sh(f"cat /proc/{engine}/environ")

        printed += site.want(with_secrets("v2", faults="crash_on_start")).refused("site", "--diff").output
        assert manual.is_like(manual.sample("docs/guides/troubleshooting.md"), printed)
        printed += site.run("status", "-v").output
        printed += machine.sh(
            "journalctl --all; systemctl show 'sglang-*'; ps axww; cat /var/lib/hearth/evidence/*/*.*"
        )
        printed += "".join(path.read_text() for path in (tmp_path / "evidence").rglob("*") if path.is_file())
        assert "server_args=" in printed
        assert CANARY not in printed and release["key"] not in printed
        search = "grep -rls 'telltal[e]' /etc /opt/hearth/agent /var/lib/hearth /var/cache/hearth /run/hearth /tmp"
        assert machine.sh(f"runuser -u nobody -- {search}", check=False) == ""
