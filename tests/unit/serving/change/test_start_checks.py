import socket

from ansible_collections.hearth.sglang.plugins.module_utils.serving.change.snapshot import Snapshot
from ansible_collections.hearth.sglang.plugins.module_utils.serving.change.start_checks import ports_taken

from tests.unit.agent.samples import machine_in, release


def test_only_the_leading_host_needs_the_rendezvous_port(tmp_path):
    def taken(rank):
        cluster = {"hosts": ["a", "b"], "rank": rank, "address": f"[fd00::1]:{port}"}
        return list(ports_taken(Snapshot(machine_in(tmp_path)), release(port=0, cluster=cluster)))

    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        (text,) = taken(0)
        assert text.startswith(f"its rendezvous_port, {port}, is taken") and taken(1) == []
    assert taken(0) == []
