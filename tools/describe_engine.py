"""Record what an installed SGLang says of itself, so that validate.yml can check flags for that version.

python -m tools.describe_engine /opt/hearth/builds/ID/env/bin/python
"""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

from plugins.module_utils.model.description import Description
from plugins.module_utils.provision.build.probe import Probe

ROOT = Path(__file__).resolve().parents[1]


def text_of(description: Description) -> str:
    """JSON with a line for each flag and variable, so that two versions can be compared with diff."""
    parts = []
    for part, entries in sorted(json.loads(json.dumps(description)).items()):
        lines = []
        for name, entry in sorted(entries.items()):
            lines.append(f"{json.dumps(name)}:{json.dumps(entry, sort_keys=True, separators=(',', ':'))}")
        parts.append(f'"{part}":{{\n' + ",\n".join(lines) + "\n}")
    return "{" + ",\n".join(parts) + "}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("python", help="the interpreter of an environment that has SGLang")
    probe = Probe(parser.parse_args().python)
    description = probe.ask("-B")
    if "failure" in description:
        sys.exit(f"SGLang could not be asked: {description['failure']}")
    path = ROOT / "locks" / f"sglang-{probe.describe()['packages']['sglang']}.json"
    path.write_text(text_of(description), encoding="utf-8")
    print(path)


if __name__ == "__main__":
    main()
