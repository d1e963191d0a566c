"""A host whose roots share a disk with the user's files, whose weights took a token, and whose guard gets damaged."""

from tests.rig.machine import Machine, dress
from tests.rig.site import Site, service
from tools import checkout, testhost

QUICK = {gate: {"skip": "Not the subject here."} for gate in ("retrieval", "speed", "tool_calls", "json", "coding")}
ROOTS = {f"hearth_{name}_dir": "/data" for name in ("opt", "state", "cache")}
# uv's own folders are its business, and a file in a build's environment is an edit, which restarts the engine.
FOLDERS = "find /data '(' -name '*-v[0-9]*' -o -name env ')' -prune -o -type d -print"
FILES = "find /data -not -type d -not -name '.hearth-*'"


def readable(machine, user):
    return machine.sh(f"runuser -u {user} -- find /data/checkpoints -name '*.safetensors' -readable", check=False)


def test_planted_files_outlast_every_playbook(tmp_path):
    with testhost.up(f"planted-{checkout.TAG}") as host:
        dress(host)
        machine, site = Machine(host), Site(tmp_path, {"one": host}, sglang_service_rehearse=False, **ROOTS)
        site.want(service(gates=QUICK)).run("site")
        engines = machine.engines()
        assert readable(machine, "nobody")

        planted = {f"{folder}/mine.txt" for folder in machine.sh(FOLDERS).splitlines()}
        machine.sh(f"{FOLDERS} | while read -r folder; do echo mine > $folder/mine.txt; done")
        machine.sh("truncate -s 0 /data/agent/current/hearth/model/protocol.py")
        outcome = site.run("site", checkpoint_token="hf_any")
        assert outcome.says("updated the guard") and machine.sh("cat /data/agent/current/hearth/model/protocol.py")
        assert readable(machine, "sglang") and not readable(machine, "nobody") and machine.engines() == engines

        assert site.run("prune").says("Nothing to remove")
        machine.sh("echo '# my only copy' >> /data/router/nginx.conf")
        outcome = site.run("uninstall", uninstall_confirm=True, uninstall_weights=True, uninstall_evidence=True)
        assert "my only copy" in machine.sh("cat /data/edited/host.nginx.conf.*")
        assert set(machine.sh(f"{FILES} -not -path '/data/edited/*'").splitlines()) == planted
        assert outcome.says("Left: /data/router, which holds mine.txt, spool")
