"""/metrics, as Prometheus takes it, and `spillway top`."""
import contextlib
import json
import os
import random
import re
import socket
import struct
import urllib.parse

import pytest

from harness import commands, wire
from harness.cases import get, needs, put
from harness.sharing import in_background, new_job, write_for_ever
from harness.users import ALICE, BOB
from harness.waiting import wait_until
from harness.watching import AWKWARD, fetch, metric, report_of, samples, top_rows

TOKEN = "a token of some length"
WATCH, INTRODUCE, USAGE = 64, 65, 66


def restart(cluster, section, **settings):
    cluster.down()
    cluster.configure(section, **settings)
    cluster.up()


def url_of(cluster, name="lwfsd-0"):
    return next(each["metrics_url"] for each in cluster.status()["servers"] if each["name"] == name)


def free_port():
    """On every address. It lies below those that `spillway up` picks and the kernel lends."""
    for port in random.sample(range(5000, 10000), 100):
        with socket.socket() as holder, contextlib.suppress(OSError):
            holder.bind(("", port))
            return port
    raise AssertionError("no port is free")


def start_prometheus(product, cluster, scratch):
    """With the installed config, but for its targets and its pace. Gives it and its address."""
    shipped = product.prefix / "share/spillway/monitoring"
    targets = [urllib.parse.urlsplit(each["metrics_url"]).netloc
               for each in cluster.status()["servers"]]
    config = (shipped / "prometheus.yml").read_text().replace("15s", "200ms")
    (scratch / "prometheus.yml").write_text(re.sub(r"targets: .*", f"targets: {targets}", config))
    (scratch / "alerts.yml").write_text((shipped / "alerts.yml").read_text())
    commands.run(["promtool", "check", "config", "--lint-fatal", scratch / "prometheus.yml"])
    address = f"127.0.0.1:{free_port()}"
    return commands.Command(["prometheus", f"--config.file={scratch}/prometheus.yml",
                             f"--storage.tsdb.path={scratch}/data",
                             f"--web.listen-address={address}"]), address


@needs(root=True, programs=["prometheus", "promtool"])
def test_prometheus_scrapes_every_daemon_and_the_dashboard_finds_data(
        product, cluster, workdir_on, scratch):
    (scratch / "spillway.token").write_text(f"{TOKEN}\r\n")
    restart(cluster, "cluster", metrics_token=scratch / "spillway.token")
    prometheus, address = start_prometheus(product, cluster, scratch)

    def query(expression):
        try:
            status, text = fetch(f"http://{address}/api/v1/query?"
                                 + urllib.parse.urlencode({"query": expression}))
        except ConnectionRefusedError:
            return []
        assert status in (200, 503), text
        return json.loads(text)["data"]["result"] if status == 200 else []

    with prometheus:
        process = workdir_on(cluster).process(user=ALICE, env={"SPILLWAY_JOB": AWKWARD})
        process.call(put, "f", bytes(12345))
        process.call(get, "f")
        for server in cluster.status()["servers"]:
            text = fetch(server["metrics_url"])[1]
            (scratch / "metrics").write_text(text)
            with (scratch / "metrics").open() as file:
                commands.run(["promtool", "check", "metrics"], stdin=file)
            assert "\x1b" not in text
            assert metric(text, "spillway_read_bytes_total") == server["read_bytes"]
            assert metric(text, "spillway_write_bytes_total") == server["write_bytes"]

        wait_until(lambda: len(query("up == 1")) == 3, "three servers to be scraped")
        [written] = wait_until(lambda: query("spillway_job_write_bytes_total > 0"), "the job")
        assert written["value"][1] == "12345" and written["metric"]["uid"] == str(ALICE.uid)
        assert written["metric"]["job_id"] == AWKWARD.replace("\x1b", "\\x1b")

        shipped = product.prefix / "share/spillway/monitoring"
        for panel in json.loads((shipped / "dashboard.json").read_text())["panels"]:
            expression = panel["targets"][0]["expr"].replace("$server", ".*")
            wait_until(lambda: query(expression.replace("$__rate_interval", "1m")), panel["title"])
        for name in set(re.findall(r"spillway_\w+", (shipped / "alerts.yml").read_text())):
            assert query(name), f"the alerts use {name}"

        cluster.kill("rofsd-0")
        wait_until(lambda: query('up{job="spillway"} == 0'), "the loss to be seen")


@needs(programs=["promtool"])
def test_each_alert_fires_when_it_should_and_not_before(product, scratch):
    rules = product.prefix / "share/spillway/monitoring/alerts.yml"
    cases = {  # the series that it reads, with their values when all is well and when not
        "ServerDown": [('up{job="spillway"}', "1x90", "0x90")],
        "ServerRestarting": [("spillway_start_time_seconds", "5x90", "5+60x90")],
        "ServerAiling": [("spillway_ailing", "0x90", "1x90")],
        "RequestsFailing": [("spillway_request_failures_total", "0+1x90", "0+60x90")],
        "MetadataSlow": [
            ('spillway_service_seconds_bucket{class="metadata",le="0.1"}', "0+9x90", "0x90"),
            ('spillway_service_seconds_bucket{class="metadata",le="1"}', "0+9x90", "0+9x90"),
            ('spillway_service_seconds_bucket{class="metadata",le="+Inf"}', "0+9x90", "0+9x90")],
        "RequestsQueueing": [("spillway_queue_wait_seconds_sum", "0+1x90", "0+50x90"),
                             ("spillway_queue_wait_seconds_count", "0+100x90", "0+100x90")],
        "MetadataStorm": [("spillway_job_metadata_ops_total", "0+9000x90", "0+9000000x90")],
        "RecordsNotSaved": [("spillway_record_save_failures_total", "3x90", "0+1x90")],
        "ImagesMissing": [("spillway_missing_images", "0x90", "1x90")]}
    assert list(cases) == re.findall(r"alert: Spillway(\w+)", rules.read_text())
    tests = [{"interval": "1m",
              "input_series": [{"series": row[0], "values": row[1 + fires]} for row in rows],
              "promql_expr_test": [{
                  "expr": f'count(ALERTS{{alertname="Spillway{name}",alertstate="firing"}})',
                  "eval_time": "80m", "exp_samples": [{"labels": "{}", "value": 1}] * fires}]}
             for name, rows in cases.items() for fires in (0, 1)]
    (scratch / "tests.yml").write_text(json.dumps({"rule_files": [str(rules)], "tests": tests}))
    commands.run(["promtool", "test", "rules", scratch / "tests.yml"])


def jobs_in(text):
    return {labels["job_id"] for _, labels, _ in samples(text) if "job_id" in labels}


@needs(root=True)
def test_metrics_name_a_job_only_to_its_user_and_to_the_token(cluster, workdir_on, scratch):
    (scratch / "token").write_text(TOKEN)
    restart(cluster, "cluster", metrics_token=scratch / "token")
    workdir = workdir_on(cluster)
    url = url_of(cluster)
    alice = workdir.process(user=ALICE, env={"SPILLWAY_JOB": "alices"})
    bob = workdir.process(user=BOB, env={"SPILLWAY_JOB": "bobs"})
    alice.call(put, "a", bytes(100))
    bob.call(put, "b", bytes(20))

    text = bob.call(fetch, url)[1]
    assert jobs_in(text) - {""} == {"bobs"} and metric(text, "spillway_write_bytes_total") == 120
    assert metric(text, "spillway_node_write_bytes_total", job_id="bobs") == 20
    assert jobs_in(fetch(url)[1]) >= {"alices", "bobs"}
    assert jobs_in(bob.call(fetch, url, token=TOKEN)[1]) >= {"alices", "bobs"}
    for wrong in TOKEN[:-1], TOKEN + "x", TOKEN.upper():
        assert bob.call(fetch, url, token=wrong)[0] == 401
    assert fetch(url.replace("metrics", "other"))[0] == 404 and fetch(url, "POST")[0] == 405


def test_metrics_listen_only_where_the_config_says(start_cluster, workdir_on):
    cluster = start_cluster(options=("--no-mount",))
    usual = url_of(cluster)
    port = free_port()
    restart(cluster, "lwfs", metrics_hosts=f"127.0.0.2:{port}")
    assert url_of(cluster) == f"http://127.0.0.2:{port}/metrics"
    assert fetch(url_of(cluster))[0] == 200
    for elsewhere in usual, f"http://127.0.0.1:{port}/metrics":
        with pytest.raises(ConnectionRefusedError):
            fetch(elsewhere)

    # A port that is taken costs the metrics, and not the server.
    cluster.down()
    with socket.create_server(("127.0.0.2", port)):
        cluster.up()
        assert f"no metrics: can't listen on 127.0.0.2:{port}" in cluster.logs()

    others = [url_of(cluster, name) for name in ("hadafsd-0", "rofsd-0")]
    restart(cluster, "cluster", metrics=None)
    assert [each["metrics_url"] for each in cluster.status()["servers"]] == [None] * 3
    for url in others:
        with pytest.raises(ConnectionRefusedError):
            fetch(url)

    restart(cluster, "cluster", monitoring="no", metrics="yes")
    assert "no metrics: monitoring is off" in cluster.logs()
    workdir_on(cluster).run("dd", "bs=4k", "if=/dev/zero", "of=f", "count=1")
    assert "set monitoring = yes" in cluster.spillway("top", check=False).stderr
    cluster.configure("lwfs", metrics_hosts="a, b")
    assert "one host for each server" in cluster.spillway("status", check=False).stderr
    cluster.configure("lwfs", metrics_hosts=None)


def logged_in(cluster, job, server=0):
    connection = wire.Connection(cluster.directory / f"run/lwfsd-{server}.sock")
    ticket = wire.fetch_ticket(cluster.directory / f"run/lwfsd-{server}.sock")
    assert connection.log_in(ticket, str(cluster.export), job=job) == 0
    return connection


def test_a_flood_of_made_up_jobs_is_bounded_and_still_counted(start_cluster):
    cluster = start_cluster(options=("--no-mount",))
    for number in range(1200):
        with logged_in(cluster, f"made-up-{number}") as connection:
            connection.ask(wire.LOOKUP, wire.in_root("absent"))
    text = fetch(url_of(cluster))[1]
    assert metric(text, "spillway_jobs") == 1024 + 1
    assert metric(text, "spillway_requests_total", kind="stat") == 1200
    assert len(jobs_in(text)) <= 200
    assert report_of(cluster, "(other jobs)")["metadata_ops"] == 1200 - 1024
    assert json.loads(cluster.spillway("top", "--json").stdout)["has_more"]
    assert "busiest" in cluster.spillway("top").stdout.splitlines()[-1]


def look_up_as(cluster, job, server=0):
    with logged_in(cluster, job, server) as connection:
        connection.ask(wire.LOOKUP, wire.in_root("absent"))


def test_the_list_of_jobs_has_whole_totals_though_a_server_cut_its_own(start_cluster):
    cluster = start_cluster(servers=2, options=("--no-mount",))
    look_up_as(cluster, "wide")
    assert report_of(cluster, "wide")
    for number in range(230):
        look_up_as(cluster, f"narrow-{number}")
    lookups = 1

    def list_after_a_lookup():
        """Servers time a request only to the step, so one may not make the job the latest."""
        nonlocal lookups
        look_up_as(cluster, "wide", server=1)
        lookups += 1
        listed = json.loads(cluster.spillway("report", "--json").stdout)
        assert listed["has_older"]
        return [job["metadata_ops"] for job in listed["jobs"] if job["job"] == "wide"]

    assert wait_until(list_after_a_lookup, "the job to be listed") == [lookups]


def test_names_that_spell_an_escape_have_series_of_their_own(start_cluster):
    cluster = start_cluster(options=("--no-mount",))
    names = ["\x01", r"\x01", r"\x5cx01", "\x7f", r"\x7f", "\x85", r"\xc2\x85", "\\\x01"]
    for name in names:
        look_up_as(cluster, name)
    labels = [own["job_id"] for name, own, _ in samples(fetch(url_of(cluster))[1])
              if name == "spillway_job_metadata_ops_total"]
    assert len(set(labels)) == len(labels) == len(names)


@pytest.mark.parametrize("frame", [
    wire.frame(USAGE, b"\1" * 9, flags=1), wire.frame(USAGE), wire.frame(USAGE, b"", b"x", flags=1),
    wire.frame(INTRODUCE, wire.string("n" * 64), flags=1),
    wire.frame(INTRODUCE, wire.string("node") + b"x", flags=1)], ids=range(5))
def test_a_malformed_note_costs_only_its_connection(shared_cluster, frame):
    with logged_in(shared_cluster(), "notes") as connection:
        for query in b"", b"{", b'{"ask": "what"}', b'{"ask": "top", "uid": -1}':
            assert connection.ask(WATCH, struct.pack("<IQ", 0, 4096), query)[0] == 22
        connection.sendall(frame)
        assert connection.is_hung_up_on()


def test_queue_wait_is_apart_from_service_time(shared_workdir):
    workdir = shared_workdir()
    cluster = workdir.cluster
    (held, held_env), (free, free_env) = new_job(), new_job()
    cluster.spillway("qos", "set", "--job", held, "--bandwidth", "64k")
    workdir.process(env=held_env).call(in_background, 1, write_for_ever, "held")
    workdir.process(env=free_env).call(put, "free", bytes(4096))

    def writes(job):
        report = report_of(cluster, job)
        return report and report["served"]["latency"]["write"]

    try:
        wait_until(lambda: (times := writes(held)) and times["wait"]["total"]
                   > 10 * times["service"]["total"] > 0, "the limit to show as waiting")
    finally:
        cluster.spillway("qos", "clear", "--job", held)
    assert writes(free)["wait"]["total"] < writes(held)["wait"]["total"]
    assert sum(writes(free)["service"]["histogram"]) == 1


def test_a_wait_for_a_thread_is_queue_wait(start_cluster, workdir_on):
    cluster = start_cluster()
    restart(cluster, "lwfs", threads=1)
    job, env = new_job()
    workdir_on(cluster).process(env=env).call(in_background, 4, write_for_ever, "f")
    wait_until(lambda: (report := report_of(cluster, job))
               and report["served"]["latency"]["write"]["wait"]["total"], "a wait")
    assert not cluster.server_status()["delayed"], "no limit or share held it"


@needs(programs=["tmux"])
def test_top_shows_live_traffic_by_job_user_node_and_server(product, start_cluster, workdir_on,
                                                            scratch):
    cluster = start_cluster(servers=2, nodes=2)
    workdir = workdir_on(cluster)
    workdir.process(0, env={"SPILLWAY_JOB": "\x1b[2Jidle"}).call(put, "idle", bytes(1000))
    cluster.spillway("qos", "set", "--job", "busy", "--bandwidth", "1M")
    workdir.process(1, env={"SPILLWAY_JOB": "busy"}).call(in_background, 1, write_for_ever, "f")

    def leader(by):
        rows = top_rows(cluster, "--by", by, "--sort", "write")
        return rows and rows[0]["per_second"]["write_bytes"] > 10_000 and rows[0]

    node = os.uname().nodename.partition(".")[0][:48] + "+1"
    for by, key, name in (("job", "job", "busy"), ("user", "uid", os.geteuid()),
                          ("node", "node", node), ("server", "server", "lwfsd-1")):
        assert wait_until(lambda: leader(by), "a rate")[key] == name
    [idle] = top_rows(cluster, "--job", "\x1b[2Jidle")
    assert idle["write_bytes"] == 1000

    def tmux(*words):
        return product.run("tmux", "-S", scratch / "tmux", "-f", "/dev/null", "-u", *words,
                           env={"LC_ALL": "C.UTF-8"}, check=False)

    def shows(pattern):
        wait_until(lambda: re.search(pattern, tmux("capture-pane", "-p").stdout, re.S), pattern)

    try:
        tmux("new-session", "-d", "-x", 100, "-y", 20, product.spillway, "-c", cluster.config(),
             "top")
        shows(r"4 of 4 servers.*JOB +USER +READ/s.*\nbusy .*[KM]iB.*\\x1b\[2Jidle")
        cluster.kill("hadafsd-1")
        tmux("send-keys", "s")
        shows(r"3 of 4 servers.*SERVER.*\nlwfsd-1 .*hadafsd-1 +down")
        tmux("resize-window", "-x", 20, "-y", 3)
        tmux("send-keys", "n", "o", "Down")
        tmux("resize-window", "-x", 80, "-y", 24)
        shows(r"NODE.*order: read")
        tmux("send-keys", "q")
        wait_until(lambda: tmux("has-session").returncode, "top to end")
    finally:
        tmux("kill-server")
        cluster.spillway("qos", "clear", "--job", "busy", check=False)
