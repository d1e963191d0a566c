"""A comparison's results, made up."""

from ansible_collections.hearth.sglang.plugins.plugin_utils.compare import verdict

LOAD = {"concurrency": [1, 8, 64], "prompt_tokens": 1024, "output_tokens": 256, "prompts": []}
MARKUP = '<script>document.title="ran"</script>'


def result(name, rates, first_token=0.1, spread=0.0, errors=0, **more):
    """`rates` are tokens a second at 1, 8 and 64 callers. Errors and slow first tokens come at 64."""

    def measured(callers, rate):
        times = {"first_tokens": [first_token if callers == 64 else 0.05], "gaps": [callers / rate], "seconds": 1}
        counts = {
            "requests": 3 * callers,
            "errors": errors * (callers == 64),
            "prompt_tokens": 1024,
            "output_tokens": rate,
        }
        return {**times, **counts, "decode_seconds": callers * 0.95, "error": "queue full", "accept_length": None}

    rounds = {str(n): [measured(n, rate * (1 + spread * k)) for k in (-1, 0, 1)] for n, rate in zip((1, 8, 64), rates)}
    facts = {"cards": ["H100"], "gpus": [1], "bandwidth_limit": 200, "start_seconds": 44.2, "resumed": False}
    found = {
        "ended": 1,
        "failure": None,
        "log": [],
        "resolved": {"max_total_num_tokens": 32768},
        "notes": [],
        "gates": [],
    }
    return {"name": name, "rounds": rounds, **facts, **found, **more}


def record(*results, **limits):
    entries = {each["name"]: {"name": "chat", "args": {"page-size": 64}} for each in results}
    return {"run": "run", "host": "one", "service": "chat", **verdict.record(results, LOAD, limits, entries)}


LIVE = result("live", (100, 700, 3000))
