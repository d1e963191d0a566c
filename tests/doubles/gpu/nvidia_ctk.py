#!/usr/bin/python3
"""`nvidia-ctk cdi` as from 1.19.1, for the stand-in GPUs: its spec has additionalGids unless a feature flag says no.

Real Podman judges that spec in tests/integration/site/test_containers.py.
"""

import json
import marshal
import os
import sys
from pathlib import Path

names = ["all", *(card["uuid"] for card in marshal.loads(Path("/etc/fake-gpu/state.bin").read_bytes())["cards"])]
if sys.argv[2] == "list":
    found = Path("/run/cdi/nvidia.yaml").exists() or Path("/etc/cdi/nvidia.yaml").exists()
    print(*(f"nvidia.com/gpu={name}" for name in names if found), sep="\n")
else:
    plain = "no-additional-gids-for-device-nodes" in os.environ.get("NVIDIA_CTK_CDI_GENERATE_FEATURE_FLAGS", "")
    files = ("/usr/lib/libcuda.so.1", "/etc/fake-gpu")
    edits = {"mounts": [{"hostPath": path, "containerPath": path, "options": ["ro", "bind"]} for path in files]}
    devices = [
        {"name": name, "containerEdits": edits if plain else {**edits, "additionalGids": [44]}} for name in names
    ]
    output = Path(sys.argv[3].removeprefix("--output="))
    output.parent.mkdir(exist_ok=True)
    output.write_text(
        json.dumps({"cdiVersion": "0.5.0" if plain else "0.7.0", "kind": "nvidia.com/gpu", "devices": devices})
    )
