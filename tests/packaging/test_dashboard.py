"""The dashboard's queries, put to a Prometheus that scrapes what real runs wrote for node_exporter."""

import json
import re
import urllib.parse
import urllib.request

from tests.packaging.tools import free_ports, tool_set
from tests.support.world import DAY, REPO, World

DASHBOARD = json.loads((REPO / "packaging/grafana/sweeper.json").read_text())
POLICIES = """
    [defaults]
    max_age = "7d"
    schedule = "15 3 * * *"

    [policy.builds]
    root = "@/builds"

    [policy.reports]
    root = "@/reports"
    trash = "7d"

    [policy.dumps]
    root = "@/dumps"
    expect_every = "1h"

    [policy.scarce]
    root = "@/scarce"
    min_keep = 2

    [policy.evidence]
    root = "@/evidence"
    review = true

    [policy.trial]
    root = "@/trial"

    [policy.slow]
    root = "@/slow"
    timeout = "5d"
"""
# In an earlier boot, or the clock would seem to have jumped since.
THREE_DAYS_AGO = (
    f"import time; real = time.time; time.time = lambda: real() - {3 * DAY}\nseams.clock_boot_id.set(lambda: 'earlier')"
)


def make_host(path):
    path.mkdir()
    host = World(path)
    (host / "metrics").mkdir()
    host.config(POLICIES, 'metrics_file = "@/metrics/sweeper.prom"')
    for root in re.findall(r'"@/(\w+)"', POLICIES):
        for days in (4, 20):
            host.file(f"{root}/{days}d", days * DAY, content=bytes(8192))
    return host


def test_every_query_returns_what_the_hosts_did(world, servers):
    programs = tool_set("debian") / "usr/bin"
    busy, broken = make_host(world / "busy"), make_host(world / "broken")
    busy.run("--record", "--policy=trial", "--policy=slow", patch=THREE_DAYS_AGO)
    busy.run(
        "--execute", *(f"--policy={name}" for name in ("builds", "reports", "dumps", "scarce", "evidence")), code=3
    )
    broken.run("--execute", "--policy=builds")
    broken.config_file.write_text(broken.config_file.read_text() + "max_agee = 1\n")
    broken.run("--execute", code=2)

    own, *exporters = (f"127.0.0.1:{port}" for port in free_ports(3))
    for host, address in zip((busy, broken), exporters, strict=True):
        textfile = ("--collector.textfile", f"--collector.textfile.directory={host / 'metrics'}")
        options = ("--collector.disable-defaults", *textfile, f"--web.listen-address={address}")
        servers.start(programs / "prometheus-node-exporter", *options)
    named = [
        {"targets": [at], "labels": {"instance": to}} for at, to in zip(exporters, ("busy", "broken"), strict=True)
    ]
    scraping = {"scrape_configs": [{"job_name": "node", "scrape_interval": "2s", "static_configs": named}]}
    config = world.file("prometheus.yml", content=json.dumps(scraping).encode())
    options = (f"--config.file={config}", f"--storage.tsdb.path={world / 'tsdb'}", f"--web.listen-address={own}")
    servers.start(programs / "prometheus", *options)

    def ask(expression, instance=".*"):
        query = expression.replace("$instance", instance).replace("$policy", ".*")
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(f"http://{own}/api/v1/query?{urllib.parse.urlencode({'query': query})}", timeout=60) as answer:
            return json.load(answer)["data"]["result"]

    def values(result):
        return {" ".join(each["metric"].values()): float(each["value"][1]) for each in result}

    servers.wait_for(lambda: len(ask("sweeper_config_ok")) == 2)
    shown = {}
    for panel in DASHBOARD["panels"]:
        for target in panel["targets"]:
            result = shown[panel["type"], panel["title"], target["refId"]] = values(ask(target["expr"]))
            assert result, target
            assert not ask(target["expr"], instance="elsewhere"), target
    counts = {title: result[""] for (kind, title, _), result in shown.items() if kind == "stat"}
    assert counts.pop("In the trash") >= 8192
    ones = ("Broken configs", "Failing", "Overdue", "With a problem", "Due for review")
    assert counts == {"Hosts": 2, "In dry run": 2, **dict.fromkeys(ones, 1)}
    assert list(shown["table", "Broken configs", "A"]) == ["broken"]
    assert shown["table", "Failing policies", "A"] == {"busy scarce": 3}
    assert list(shown["table", "Overdue policies", "A"]) == ["busy trial"]
    assert list(shown["table", "Problems", "A"]) == ["busy dumps producer-stopped"]
    assert next(iter(shown["table", "Longest since a success", "A"])) in ("busy trial", "busy slow")

    choices = {}
    for variable in DASHBOARD["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        choices[variable["name"]] = {each["metric"][label] for each in ask(series)}
    assert choices == {"instance": {"busy", "broken"}, "policy": set(re.findall(r"policy\.(\w+)", POLICIES))}
