"""A real Prometheus with the shipped configuration and rules. Only its hosts differ, and its times are shorter."""

import json
import re
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import yaml

from tests.integration.router.rig import free_port

SHIPPED = Path(__file__).resolve().parents[2] / "monitoring"
GRAFANAS_VALUES = {
    "$job": "hearth",
    "$host": ".*",
    "$alias": ".*",
    "$caller": ".*",
    "$__rate_interval": "1m",
    "$__range": "6h",
}


def dashboard_queries():
    """By panel or variable, as Grafana sends them with everything selected."""
    dashboard, queries = json.loads((SHIPPED / "dashboard.json").read_text()), {}
    for panel in dashboard["panels"]:
        for target in panel["targets"]:
            query = re.sub(r"\$\w+", lambda found: GRAFANAS_VALUES[found[0]], target["expr"])
            queries[f"{panel['title']} {target['refId']}"] = query
    for variable in dashboard["templating"]["list"]:
        if variable["type"] == "query":
            series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
            queries[variable["name"]] = f'{series} and {{{label}!=""}}'
    return queries


class Prometheus:
    def __init__(self):
        self.address = f"127.0.0.1:{free_port()}"

    def query(self, query):
        url = f"http://{self.address}/api/v1/query?{urlencode({'query': query})}"
        with build_opener(ProxyHandler({})).open(url, timeout=30) as reply:
            rows = json.load(reply)["data"]["result"]
        return [(row["metric"], float(row["value"][1])) for row in rows if row["value"][1] != "NaN"]

    def until(self, read, holds=bool, patience=60):
        deadline, last = time.monotonic() + patience, None
        while time.monotonic() < deadline:
            with suppress(OSError):
                last = read()
                if holds(last):
                    return last
            time.sleep(0.2)
        raise AssertionError(f"Prometheus still has {last}")

    def value(self, query):
        return self.until(lambda: (query, self.query(query)), lambda found: found[1])[1][0][1]

    def firing(self):
        return {labels["alertname"] for labels, _ in self.query('ALERTS{alertstate="firing"}')}


@contextmanager
def scraping(folder, *hosts, interval="500ms"):
    """The rules' waits and windows of minutes are 30 times as short."""
    config = yaml.safe_load((SHIPPED / "prometheus.yml").read_text())
    config["global"] = {"evaluation_interval": "500ms"}
    config["scrape_configs"][0].update(
        scrape_interval=interval,
        static_configs=[{"targets": list(hosts)}],
        http_sd_configs=[{"url": f"http://{host}/targets", "refresh_interval": "1s"} for host in hosts],
    )
    (folder / "prometheus.yml").write_text(json.dumps(config))
    rules = (SHIPPED / "alerts.yml").read_text()
    rules = re.sub(r"\b(\d+)m\b", lambda found: f"{int(found[1]) * 2}s", rules)
    (folder / "alerts.yml").write_text(rules)
    prometheus = Prometheus()
    command = ["prometheus", f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/db"]
    with subprocess.Popen([*command, f"--web.listen-address={prometheus.address}", "--log.level=warn"]) as process:
        try:
            yield prometheus
        finally:
            process.terminate()
