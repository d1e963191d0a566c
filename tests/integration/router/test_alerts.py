"""The shipped rules under promtool, at their real times. `make alerts` tries them against real faults."""

import json
import subprocess

import yaml

from tests.rig.prometheus import SHIPPED

HOST = 'instance="gpu1", job="hearth"'
UP, ENGINE = f"up{{{HOST}}}", f'up{{{HOST}, service="chat"}}'
OUT = f"hearth_out_of_service{{{HOST}}}"
WANTED, ROUTED = (f'hearth_alias_{what}{{{HOST}, alias="llm"}}' for what in ("wanted", "routed"))
CARD = f'hearth_gpu_healthy{{{HOST}, service="chat", uuid="GPU-0"}}'
WELL = {UP: "1x300", ENGINE: "1x300", OUT: "0x300", WANTED: "1x300", ROUTED: "1x300", CARD: "1x300"}
GONE = dict.fromkeys((OUT, WANTED, ROUTED, CARD), "0 stale") | {UP: "1 0x300", ENGINE: "1 0x300", CARD: "1 stale"}
FRONT = 'instance="front", job="hearth-balancer"'
CUT_OFF = {
    f'hearth_alias_routed{{{FRONT}, alias="llm"}}': "0x60",
    f'hearth_balancer_host_up{{{FRONT}, host="gpu1"}}': "0x60",
}


def requests(code, a_minute, caller="chat"):
    return {f'hearth_requests_total{{{HOST}, alias="llm", caller="{caller}", code="{code}"}}': f"0+{a_minute}x30"}


def gate(name, passed, blocking=1):
    labels = f'{{{HOST}, service="chat", gate="{name}"}}'
    return {f"hearth_gate_passed{labels}": f"{passed}x30", f"hearth_gate_blocking{labels}": f"{blocking}x30"}


def waits(within_ten_seconds, stream):
    counts = {"10": within_ten_seconds, "30": 100, "+Inf": 100}
    series = f'hearth_first_byte_seconds_bucket{{{HOST}, alias="llm", caller="chat", stream="{stream}", le="%s"}}'
    return {series % most: f"0+{count}x30" for most, count in counts.items()}


# What differs from a host that is well, minute by minute; a minute; and all that fires then, without "Hearth".
CASES = {
    "a busy host that is well": (requests(200, 900) | requests(400, 900) | gate("health", 1), 20, []),
    "a host that has gone": (GONE, 10, ["HostDown"]),
    "a router that restarts": ({UP: "1 0 1x30", ENGINE: "1 0 1x30"}, 2, []),
    "a reboot in maintenance": (GONE | {OUT: "1 stale"}, 30, []),
    "a host that never returns from it": (GONE | {OUT: "1 stale"}, 70, ["HostDown"]),
    "an engine that is dead": ({ENGINE: "0x30"}, 5, ["EngineDown"]),
    "a service that was removed": ({ENGINE: "1 0 0 stale"}, 4, []),
    "an alias with no engine": ({ROUTED: "0x30"}, 5, ["AliasDown"]),
    "a boot after which nothing is routed": ({ROUTED: "1 stale"}, 5, ["AliasDown"]),
    "a service that is stopped on purpose": ({ROUTED: "0x30", WANTED: "1 stale"}, 20, []),
    "work on a host's cards": ({OUT: "1x30", ROUTED: "0x30", CARD: "0x30"} | requests(503, 9), 20, []),
    "a host that is forgotten": ({OUT: "1x300"}, 250, ["LeftOutOfService"]),
    "a dead card": ({CARD: "0x30"}, 2, ["GpuFailed"]),
    "one request in ten fails": (requests(200, 90) | requests(502, 10), 15, ["RequestsFailing"]),
    "every request fails": (requests(500, 2), 15, ["RequestsFailing"]),
    "one in a hundred fails": (requests(200, 990) | requests(502, 10), 15, []),
    "a stray failure on an idle host": (requests(502, 0.2), 15, []),
    "the gates' own failures": (requests(500, 50, "local"), 15, []),
    "a failed gate": (gate("health", 0) | gate("json", 1), 1, ["GateFailed"]),
    "a failed gate that only advises": (gate("json", 0, blocking=0), 1, ["GateWarning"]),
    "a failed speed gate": (gate("speed", 0), 1, ["GateWarning"]),
    "slow streams": (waits(80, "true"), 20, ["SlowFirstByte"]),
    "a few slow streams": (waits(95, "true"), 20, []),
    "long answers that are not streamed": (waits(0, "false"), 20, []),
    "a caller at its limit": (requests(429, 3), 20, ["CallerRefused"]),
    "a balancer that has gone": ({f"up{{{FRONT}}}": "0x30"}, 5, ["HostDown"]),
    "a balancer that is cut off": (CUT_OFF, 40, ["BalancerHasNoHost", "BalancerLostHost"]),
    "a balancer's alias that is stopped on purpose": ({f'hearth_alias_routed{{{FRONT}, alias="off"}}': "0x30"}, 9, []),
    "no targets": ({UP: "1 stale", ENGINE: "1 stale"}, 10, ["NothingScraped"]),
}


def as_test(name, differences, minute, alerts):
    firing = [{"labels": f'{{alertname="Hearth{alert}"}}', "value": 1} for alert in alerts]
    query = 'count by (alertname) (ALERTS{alertstate="firing"})'
    return {
        "name": name,
        "interval": "1m",
        "input_series": [{"series": series, "values": values} for series, values in (WELL | differences).items()],
        "promql_expr_test": [{"expr": query, "eval_time": f"{minute}m", "exp_samples": firing}],
    }


def test_each_case_fires_its_alerts_and_no_other(tmp_path):
    tests = [as_test(name, *case) for name, case in CASES.items()]
    (tmp_path / "cases.yml").write_text(json.dumps({"rule_files": [str(SHIPPED / "alerts.yml")], "tests": tests}))
    subprocess.run(["promtool", "test", "rules", tmp_path / "cases.yml"], check=True)
    subprocess.run(["promtool", "check", "config", SHIPPED / "prometheus.yml"], check=True)


def test_every_alert_has_a_case():
    (group,) = yaml.safe_load((SHIPPED / "alerts.yml").read_text())["groups"]
    tried = {f"Hearth{alert}" for _, _, alerts in CASES.values() for alert in alerts}
    assert tried == {rule["alert"] for rule in group["rules"] if "alert" in rule}
