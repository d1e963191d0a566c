"""Four replicas on one card of 80 GB, behind round robin, the balancer and SGLang's gateway.

The stage needs only `install`, and leaves the host idle.
"""

import zipfile

from tests.gpu.test_stages import only_alive, retire
from tests.rig.site import ROOT

MODEL = "HuggingFaceTB/SmolLM3-3B"  # large enough that reading a prompt costs more than the request around it
POOL = 131072
RIG = ("tests/rig/agents.py", "tests/integration/router/rig.py", "tests/integration/router/balancing.py")
NOISE = 0.05


def pack(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in RIG:
            archive.write(ROOT / name, name)
        for file in (ROOT / "plugins/module_utils").rglob("*"):
            if file.suffix in (".py", ".js", ".conf"):
                archive.write(file, f"ansible_collections/hearth/sglang/{file.relative_to(ROOT)}")
    return str(path)


def replica(card, number):
    service = card.service(name=f"gpu-suite-{number}", model=card.model(MODEL), gpu_share=0.24, cache=False)
    service["args"].update({"max-total-tokens": POOL, "enable-cache-report": True, "cuda-graph-max-bs-decode": 40})
    service["args"].update({"mem-fraction-static": 0.9, "sleep-on-idle": True})
    return {**only_alive(service), "files": {}}


def test_balancing(card, record):
    retire(card)
    card.undelivered.append(pack(card.folder / "balancing.zip"))
    try:
        card.want(*(replica(card, number) for number in range(4))).run("site")
        record.update(card.ask("compare_fronts", POOL))
    finally:
        retire(card)

    def speed(front, traffic):
        return record[front][traffic]["requests_a_second"]

    assert speed("balancer", "agents") >= 2 * speed("round robin", "agents")
    assert speed("balancer", "agents") >= 0.85 * speed("gateway", "agents")
    assert speed("balancer", "unrelated") >= (1 - NOISE) * speed("round robin", "unrelated")
