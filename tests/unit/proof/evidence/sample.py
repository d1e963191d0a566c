"""A made-up attempt with everything in it. Whatever must stay private is named in PRIVATE."""

SECRET = 'sk-"very"-secret'
MODEL_OUTPUT = '</pre><script>document.title="ran"</script><img src=x onerror=alert(1)>]]>\x00\x1b[2J\ud800 model-words'
PRIVATE = [
    *("node7", "corp.example", "10.1.2.3", "fd00::7", "GPU-0a1b2c3d", "/srv/models", "/var/lib", "30001"),
    *("very", "model-words", "journal-words", "note-words", "cause-words", "error-words", "new-field"),
]


def case(name, passed=True, waived=None, **metrics):
    return {
        "name": name,
        "passed": passed,
        "waived": waived,
        "expected": "Paris",
        "got": MODEL_OUTPUT,
        "cause": "" if passed else "cause-words: check tool-call-parser",
        "seconds": 0.4,
        "metrics": metrics,
        "transcript": [{"request": f"Authorization: Bearer {SECRET}", "content": MODEL_OUTPUT}],
    }


def gate(name, cases=(), status="passed", stage="direct", blocking=True, **metrics):
    return {
        "gate": name,
        "stage": stage,
        "status": status,
        "passed": status == "passed",
        "blocking": blocking,
        "msg": f"{name} {status} at http://10.1.2.3:30001: {MODEL_OUTPUT}",
        "seconds": 3.2,
        "metrics": {**metrics, "answer": "model-words"},
        "cases": list(cases),
    }


def attempt(generation=3, outcome="failed", decode=40.0, repo="Qwen/Qwen3.8-27B-FP8"):
    needles = [
        case(f"{length}-{depth}", (depth, length) != (0.5, 108000), depth=depth, length=length, tokens=length - 9)
        for length in (4000, 32000, 108000)
        for depth in (0.1, 0.5, 0.9)
    ]
    waiver = "known <b>flaw</b> in v1/v2 on node7.corp.example (10.1.2.3, fd00::7), see /srv/models/notes\x07"
    speed = {"ttft_s": 0.577, "prefill_tok_s": 6261, "e2e_s": 0.96, "prompt_tokens": 4096, "output_tokens": 256}
    gates = [
        gate("health", [case("identity"), case("known-answer")]),
        gate("tool_calls", [case("auto"), case("parallel", False, waiver)]),
        gate("retrieval", needles, "failed"),
        gate("coding", [case("fizz", False)], "failed", blocking=False),
        gate("vision", status="not_applicable"),
        gate("admission", [case("third-image")], limits={"images": 2, "video": 0}, port=30001),
        gate("speed", [case("floor")], decode_tok_s=decode, bandwidth_share=decode / 130, noise=float("nan"), **speed),
        gate("health", [case("identity")], stage="routed"),
    ]
    service = {
        "name": "primary",
        "release": "primary-0123456789ab",
        "recipe": "qwen3.8-27b-fp8",
        "aliases": ["llm.primary"],
        "served_name": "/srv/models/qwen",
        "checkpoint": {"repo": repo, "commit": "0" * 40, "path": "/srv/models/qwen"},
        "engine": {
            "version": "0.5.23",
            "image": "hub.corp.example:5000/team/sglang@sha256:abc",
            "patches": ["a.patch"],
        },
        "args": {
            "context-length": 393216,
            "tool-call-parser": "qwen3_coder",
            "limit-mm-data-per-request": {"image": 2},
            "api-key": SECRET,
            "port": 30001,
            "chat-template": "/var/lib/t.jinja",
            "allowed-media-domains": ["corp.example"],
            "hicache-storage-backend-extra-config": {"master": "node7"},
        },
        "gpus": [{"uuid": "GPU-0a1b2c3d-0000-0000-0000-000000000000", "name": "NVIDIA RTX PRO 6000"}],
        "port": 30001,
        "notes": ["note-words"],
        "gates": gates,
        "extra": "new-field",
    }
    return {
        "id": f"20260101T0000{generation:02}Z-promotion",
        "kind": "promotion",
        "run": "run-1",
        "host": "node7.corp.example",
        "started": 1767225600,
        "finished": 1767225795,
        "outcome": outcome,
        "generation": generation,
        "previous": generation - 1,
        "error": f"error-words {SECRET}" if outcome == "failed" else None,
        "journal": [f"journal-words server_args=(api_key={SECRET})"],
        "steps": [{"title": "Start primary on node7", "seconds": 131.0}],
        "routes": {"llm.primary": "primary"},
        "services": [service],
        "extra": "new-field",
    }
