"""A test host dressed as a GPU server, and what can be seen of it from outside our own code.

python -m tests.rig.machine HOST GPUS
"""

from __future__ import annotations

import http.client
import json
import shutil
import sys
import time
from contextlib import closing

from tests.doubles import hub, wheelhouse
from tests.doubles.gpu import install as fake_gpus
from tools import testhost

KEY = "client-key-5c1e0b7d9a"
HUB_UNIT = """\
[Service]
ExecStart=/usr/bin/python3 /srv/hub.py --host 127.0.0.1 --port 8090 --root /srv/hub {options}
[Install]
WantedBy=multi-user.target
"""


def dress(host, gpus=2, hub_options=""):
    """Stand-in GPUs, a folder of wheels with the engine double, and a hub with two models. No route out is needed."""
    if gpus:
        fake_gpus.install(host.root, gpus)
    wheelhouse.write_wheel(wheelhouse.make(host.root / "srv/wheels"), "triton", "0.0.1", {})  # only its version counts
    shutil.copy(hub.__file__, host.root / "srv/hub.py")
    for seed, name in enumerate(("small", "other")):
        hub.make_model(host.root / "srv/hub/test" / name, seed=seed)
    (host.root / "etc/systemd/system/hub.service").write_text(HUB_UNIT.format(options=hub_options))
    host.run(["systemctl", "enable", "--now", "hub"])


def until(condition, seconds=90, what=""):
    give_up = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < give_up, f"still not true after {seconds} s: {what or condition}"
        time.sleep(0.2)
    return result


class Machine:
    def __init__(self, host, port=8000):
        self.host, self.port = host, port

    def sh(self, command, check=True):
        return self.host.run(["sh", "-c", command], check=check).stdout.strip()

    def _json(self, path):
        return json.loads(self.sh(f"cat {path} 2>/dev/null || echo null"))

    @property
    def state(self):
        return self._json("/var/lib/hearth/state.json")

    @property
    def change(self):
        return self._json("/run/hearth/change.json")

    @property
    def committed(self):
        state = self.state
        return next(each for each in state["generations"] if each["number"] == state["committed"])

    def release(self, service):
        return self._json(f"/var/lib/hearth/releases/{self.committed['services'][service]['release']}/release.json")

    def engines(self):
        """Our units that have a process, with their main process's id."""
        listed = self.sh("systemctl list-units --no-legend --plain --state=active,activating,deactivating 'sglang-*'")
        units = [line.split()[0] for line in listed.splitlines()]
        return {unit: self.sh(f"systemctl show -P MainPID {unit}") for unit in units}

    def sleepers(self):
        """The releases on standby."""
        return self.sh("ls /run/hearth/standby", check=False).split()

    def request(self, method, path, body=None, key=KEY, timeout=120):
        headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        try:
            with closing(http.client.HTTPConnection(self.host.address, self.port, timeout=timeout)) as connection:
                connection.request(method, path, body and json.dumps(body), headers)
                reply = connection.getresponse()
                return reply.status, reply.read().decode()
        except (OSError, http.client.HTTPException) as error:
            return 0, repr(error)

    def chat(self, alias, **fields):
        body = {"model": alias, "messages": [{"role": "user", "content": "What is the capital of France?"}], **fields}
        return self.request("POST", "/v1/chat/completions", body)

    def answerer(self, alias):
        """The served name of the engine that answers an alias rightly, or else the status."""
        status, text = self.chat(alias)
        return json.loads(text)["model"] if status == 200 and "Paris" in text else status

    def set_faults(self, service, *faults):
        release = self.release(service)
        url, body = f"http://127.0.0.1:{release['port']}/double/faults", json.dumps({"faults": faults})
        self.host.run(["curl", "-fsS", "-H", f"Authorization: Bearer {release['key']}", "-d", body, url])

    def serves_exactly_what_is_committed(self):
        if self.change:
            return False
        wanted = {name: each for name, each in self.committed["services"].items() if each["state"] == "started"}
        ours = {name: self.release(name) for name in wanted}
        awake = set(self.engines()) - {f"sglang-{name}.service" for name in self.sleepers()}
        return awake == {each["unit"] for each in ours.values() if not each.get("adopted")} and all(
            self.answerer(alias) == ours[name]["served_name"] for name in wanted for alias in wanted[name]["aliases"]
        )

    def fingerprint(self):
        """Changes when a file that a playbook might write does. The guard writes cards.prom in its own time."""
        folders = "/opt /etc /var/lib/hearth /var/cache/hearth /run/hearth /usr/local"
        files = "-not -type d -not -name '*.log' -not -name '*cards.prom*'"
        return self.sh(f"find {folders} {files} -printf '%p %s %T@\\n' 2>/dev/null | sort", check=False)


if __name__ == "__main__":
    dress(testhost.get(sys.argv[1]), int(sys.argv[2]))
