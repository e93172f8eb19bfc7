"""Config files as people and their editors write them, read by the real commands."""
import json
import re
from pathlib import Path

import pytest

from harness.commands import run

REPOSITORY = Path(__file__).resolve().parents[2]

SAME_MEANING = {
    "windows": lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
    "indented": lambda text: re.sub(r"(?m)^", "\t  ", text).encode(),
    "upper-case": lambda text: re.sub(r"(?m)^\[?\w+", lambda m: m[0].upper(), text).encode(),
    "commented": lambda text: text.replace("\n", "  # it's = [fine]\n").encode(),
    "quoted": lambda text: re.sub(r"(?m)^(\w+) = (.*)", r'\1="\2"', text).encode(),
    "latin-1-comment": lambda text: b"# caf\xe9\n" + text.rstrip().encode(),
}

MISTAKES = {
    "key": (b"[lwfs]\n\nexprot=/x\n", ':3: unknown key "exprot" in [lwfs]; did you mean "export"?'),
    "section": (b"[clutser]\n", ':1: unknown section [clutser]; did you mean "cluster"?'),
    "value": (b"[lwfs]\nthreads = many\n", ':2: threads in [lwfs]: "many" is not a whole number'),
    "twice": (b"[lwfs]\nmount = /a\nmount = /b\n", ":3: mount in [lwfs]: already set on line 2"),
    "utf-16": ("[lwfs]\n".encode("utf-16"), ":1: the file is UTF-16"),
    "binary": (b"\x7fELF\x02\x01\x01\0", ":1: the line has a control byte"),
    "not-utf-8": (b"[lwfs]\n\x9b2J = 1\n", r':2: unknown key "\x9b2J"'),
    "huge": (b"#\n" * (3 << 20), " is over 4 MiB"),
}


@pytest.mark.parametrize("style", SAME_MEANING)
def test_style_of_a_config_changes_nothing(start_cluster, style):
    cluster = start_cluster(nodes=2, consistency="strict")
    address = cluster.server_status()["address"]
    cluster.down()
    cluster.config().write_bytes(SAME_MEANING[style](cluster.config().read_text()))
    cluster.up()
    assert cluster.server_status()["address"] == address
    assert [mount["consistency"] for mount in cluster.status()["mounts"]] == ["strict"] * 4


@pytest.mark.parametrize("mistake", MISTAKES)
@pytest.mark.parametrize("program", ["spillway", "lwfsd", "hadafsd", "mount_lwfs", "mount_hadafs",
                                     "rofsd", "rofs"])
def test_mistake_is_one_line_that_names_its_place(product, scratch, program, mistake):
    text, message = MISTAKES[mistake]
    config = scratch / "site.conf"
    config.write_bytes(text)
    path = getattr(product, program)
    words = ["status"] if program in ("spillway", "rofs") else []
    result = product.run(path, "-c", config, *words, check=False)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr.startswith(f"{path.name}: {config}{message}")
    assert result.stderr.count("\n") == 1


def test_option_comes_before_the_environment(product, scratch):
    env = {"SPILLWAY_CONF": str(scratch / "inherited")}
    for words, name in [([], "inherited"), (["-c", scratch / "named"], "named")]:
        result = product.run(product.spillway, "status", *words, env=env, check=False)
        assert f"cannot read {scratch / name}: No such file" in result.stderr


def test_config_without_servers_says_so(product, scratch):
    (scratch / "empty").touch()
    result = product.run(product.spillway, "status", "-c", scratch / "empty", check=False)
    assert result.returncode == 1
    assert 'names no server; set "servers" in [lwfs]' in result.stderr


def test_relative_paths_start_from_the_file(start_cluster, product):
    cluster = start_cluster(nodes=2)
    cluster.down()
    cluster.config().write_text(cluster.config().read_text().replace(f"{cluster.directory}/", ""))
    cluster.up()
    run(["touch", cluster.mount(1) / "seen"])
    assert (cluster.export / "seen").exists()
    result = product.run(product.spillway, "status", "--json", "-c", "../spillway.conf",
                         cwd=cluster.export)
    assert [mount["up"] for mount in json.loads(result.stdout)["mounts"]] == [True] * 4


def test_model_and_manual_have_every_key(start_cluster):
    schema = (REPOSITORY / "core/setup/schema.c").read_text()
    keys = set(re.findall(r"(?m)^\t+SETTING\(\w+, (\w+)", schema))
    manual = (REPOSITORY / "docs/man/spillway.conf.5.scd").read_text()
    model = start_cluster(options=["--no-mount"]).config().read_text()
    assert "export" in keys
    assert set(re.findall(r"(?m)^\*(\w+)\* = ", manual)) == keys
    assert set(re.findall(r'(?m)^(?:#|# ")?(\w+) = ', model)) == keys


def test_model_is_valid_with_its_examples_switched_on(start_cluster):
    cluster = start_cluster(options=["--no-mount"])
    cluster.config().write_text(re.sub(r"(?m)^#(?=\S)", "", cluster.config().read_text()))
    cluster.spillway("status")
