"""The GPU host of an inventory, with the suite's service in place of the inventory's own."""

from __future__ import annotations

import json
import subprocess
from pathlib import Path

import yaml
from ansible.utils.vars import merge_hash

from tests.rig.site import ROOT, Site

HERE = Path(__file__).parent
FOLDER = "/opt/hearth-gpu-suite"  # on the host
PROGRAMS = [
    HERE / "on_host.py",
    HERE / "to_fp8.py",
    HERE / "damage.py",
    *sorted(HERE.glob("on_host_*.py")),
    *(HERE / name for name in ("callers.py", "pad_model.py")),
    *(ROOT / "tests/doubles" / n for n in ("engine_contract.py", "hub.py", "adapter.py")),
]
VARIABLES = {
    "sglang_adopt": [],
    "sglang_idle_gpus": [],
    "allow_downtime": True,
    "promote_approval": "none",
    "promote_reinstall": True,
}


class Card(Site):
    def __init__(self, folder, inventory, options):
        super().__init__(folder, {})
        self.variables, self.given, self.options = {}, inventory, options
        self.undelivered = [str(path) for path in PROGRAMS]
        self.at_first = self.ask("look")

    @property
    def inventory(self):
        return self.given

    def command(self, playbook, *options, **extra):
        """Extra variables outrank the inventory's."""
        ours = {**VARIABLES, "promote_report_dir": str(self.folder / "evidence"), **self.variables, **extra}
        return super().command(playbook, *self.options, *options, **ours)

    def service(self, **keys):
        ours = yaml.safe_load((HERE / "service.yml").read_text())
        ours["files"] = {"chat-template": str(ROOT / "recipes/templates/smollm2-tools.jinja")}
        service = merge_hash(merge_hash(ours, self.overlay), keys)
        return {
            **service,
            "gates": {name: options for name, options in service["gates"].items() if options is not None},
        }

    def model(self, name):
        return self.folders.get(name, name)

    def ask(self, function, *arguments):
        """Call a function of on_host.py."""
        question, answer = self.folder / "question.json", self.folder / "answer.json"
        given = {
            "gpu_suite_folder": FOLDER,
            "gpu_suite_deliver": self.undelivered,
            "gpu_suite_question": json.dumps([function, arguments]),
            "gpu_suite_answer": str(answer),
        }
        question.write_text(json.dumps(given))  # it can be too long for a command line
        words = [self.programs / "ansible-playbook", HERE / "ask.yml", "-i", self.given, "-e", f"@{question}"]
        answer.unlink(missing_ok=True)
        done = subprocess.run([*words, *self.options], env=self.environment, capture_output=True, text=True, input="")
        assert answer.exists(), done.stdout + done.stderr
        reply = json.loads(answer.read_text())
        self.undelivered, self.overlay, self.full_size = [], reply["service"], reply["full_size"]
        self.embedding, self.folders = reply["embedding"], reply["folders"]
        return reply["answer"]
