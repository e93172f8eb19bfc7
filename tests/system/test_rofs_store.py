"""Versions, rights and damage in the image store, by the rofs command."""
import hashlib
import json
import os
import shutil

import pytest

from harness import commands
from harness.cases import needs
from harness.images import make_tree, noise
from harness.initiator import Initiator, Refused
from harness.users import ALICE, BOB, CAROL, ORDINARY, PROJECT_GROUP
from harness.waiting import wait_until


@pytest.fixture
def source(scratch):
    return make_tree(scratch / "source", {"a": b"text\n" * 9000, "deep/b": noise(300_000)})


def digest_of(path):
    return hashlib.blake2b(path.read_bytes(), digest_size=32).hexdigest()


def damage(path, place=5000):
    path.chmod(0o600)
    with open(path, "r+b") as file:
        file.seek(place)
        file.write(b"\xff" * 64)


def test_every_server_has_each_version_and_none_changes(start_images, source):
    images = start_images(servers=3, nodes=3)
    first = images.json("build", source, "Env_1")
    for server in range(3):
        assert digest_of(images.stored(first, server)) == first["digest"]
        assert images.labels(node=server) == ["Env_1:1"]
    assert "never changes" in images.refusal("build", source, "Env_1:1")
    images.build(source, "Env_1:0.9+cpu")
    assert ":env-1:0.9-cpu:" in images.run("url", "Env_1").stdout, "the newest is the default"
    images.run("remove", "Env_1:1")
    assert not any(images.stored(first, server).exists() for server in range(3))
    assert images.build(source, "Env_1")["version"] == "2"
    images.cluster.down()
    images.cluster.up()
    assert images.labels(node=2) == ["Env_1:0.9+cpu", "Env_1:2"]


def test_of_builds_at_once_one_gets_a_named_version_and_all_get_a_number(start_images, source):
    images = start_images(servers=2)
    builds = [images.product.start(*images.words("build", source, label))
              for label in ["x:one"] * 3 + ["y"] * 3]
    statuses = [build.wait().returncode for build in builds]
    assert sorted(statuses[:3]) == [0, 1, 1] and statuses[3:] == [0, 0, 0]
    assert sorted(images.labels()) == ["x:one", "y:1", "y:2", "y:3"]


def test_version_shows_once_a_server_that_was_away_has_caught_up(start_images, source):
    images = start_images(servers=2, nodes=2)
    old = images.build(source, "old")
    images.cluster.kill("rofsd-1")
    assert "will appear by itself once rofsd-1 has it" in images.refusal("build", source, "new")
    assert "not yet on every server" in images.refusal("mount", "new")
    assert "will catch up" in images.run("remove", "old:1").stderr
    assert (images.labels(), images.labels("--all")) == ([], ["new:1"])
    images.cluster.up()
    wait_until(lambda: images.labels(node=1) == images.labels() == ["new:1"], "the catching up")
    assert not images.stored(old, 1).exists()
    images.run("verify", "new")


def test_server_with_an_empty_store_fetches_everything(start_images, source):
    images = start_images()
    image = images.build(source, "x")
    images.cluster.down()
    images.product.run(images.product.spillway, "up", images.cluster.directory, "--no-mount",
                       "--servers", 2)
    wait_until(lambda: images.server(1)["images"] == 1, "the new server")
    assert digest_of(images.stored(image, 1)) == image["digest"]


def test_verify_finds_a_damaged_copy_and_another_server_replaces_it(start_images, source):
    images = start_images(servers=2)
    image = images.build(source, "x")
    damage(images.stored(image, 1))
    result = images.run("verify", "x", "--json", check=False)
    assert result.returncode == 1
    assert [server["good"] for server in json.loads(result.stdout)["servers"]] == [True, False]
    wait_until(lambda: images.server(1)["images"] == 1, "the repair")
    assert images.run("verify", "x").stdout == "rofsd-0: good\nrofsd-1: good\n"


def test_session_that_was_idle_during_a_repair_gets_no_damaged_bytes(start_images, source):
    images = start_images(servers=2)
    image = images.build(source, "x")
    place, whole = images.json("url", "x"), images.stored(image).read_bytes()
    with Initiator(place) as idle:
        idle.login()
        damage(images.stored(image), 0)
        assert images.run("verify", "x", check=False).returncode == 1
        wait_until(lambda: images.server()["images"] == 1, "the repair")
        idle.ask_for(0, 1)
        assert idle.is_dropped()
    with Initiator(place) as fresh:
        assert fresh.login().read(0, 1) == whole[:512]


def test_damaged_copy_is_neither_spread_nor_served(start_images, source):
    images = start_images(servers=2)
    image = images.build(source, "x")
    place = images.json("url", "x")
    images.cluster.down()
    damage(images.stored(image, 0))
    shutil.rmtree(images.stored(image, 1).parent)
    images.cluster.up()
    wait_until(lambda: images.server(0)["missing_images"], "the source to learn of it")
    assert not images.stored(image, 1).exists()
    assert "remove it and make it again" in images.refusal("verify", "x")
    with Initiator(place) as initiator, pytest.raises(Refused, match="0301"):
        initiator.login()


def test_publish_refuses_what_is_damaged_or_no_image(images, source, scratch):
    good, bad = scratch / "good", scratch / "bad"
    (source / "deep/b").write_bytes(noise(50_000).hex().encode())  # so it is stored compressed
    commands.run(["mksquashfs", source, good, "-nopad", "-mem", "64M"])
    whole = good.read_bytes()
    for content, words in [(whole[:-100], "cut short"), (b"", "empty"), (noise(4096), "--raw"),
                           (whole[:100] + bytes(20) + whole[120:], "damaged"),
                           (whole[:-200] + bytes(200), "damaged")]:
        bad.write_bytes(content)
        assert words in images.refusal("publish", bad, "x")
    assert "use 'rofs build'" in images.refusal("publish", source, "x")
    assert images.labels("--all") == []
    assert images.stored(images.json("publish", good, "x")).read_bytes().startswith(whole)


@needs(root=True)
def test_image_is_private_until_it_is_shared(images, scratch):
    source = make_tree(scratch / "s", {"open": b"1", "closed/key": b"2", "team": b"3"}, ALICE)
    (source / "closed").chmod(0o700)
    (source / "team").chmod(0o640)
    for path in source, source / "team":
        os.chown(path, -1, PROJECT_GROUP)
    assert images.run("build", source, "x", user=ALICE).stderr == ""
    assert images.labels(user=ALICE) == images.labels() == ["x:1"]
    assert images.labels(user=BOB) == []
    for command in "url", "mount", "verify":
        assert "not shared with you" in images.refusal(command, "x", user=BOB)

    warning = images.run("share", "x", PROJECT_GROUP, user=ALICE).stderr
    assert "1 file that was private, such as closed/key" in warning
    bobs, alices = (images.json("url", "x", user=user) for user in (BOB, ALICE))
    with Initiator(bobs) as initiator:
        assert initiator.login().read(0, 1).startswith(b"hsqs")
    assert "not shared with you" in images.refusal("url", "x", user=CAROL)
    for words in ["remove", "x:1"], ["share", "x", "everyone"]:
        assert "is user 61001's" in images.refusal(*words, user=BOB)
    assert "another user's" in images.refusal("build", source, "x:2", user=BOB)

    assert "2 files that were private" in images.run("share", "x", "Everyone", user=ALICE).stderr
    assert images.json("url", "x", user=CAROL)["chap_user"] is None
    images.run("share", "x", "nobody", user=ALICE)
    with Initiator(bobs) as initiator, pytest.raises(Refused, match="0202"):
        initiator.login()
    with Initiator(alices) as initiator:
        initiator.login()


@needs(root=True)
def test_build_has_its_users_rights_and_no_more(images, source, scratch):
    (source / "a").chmod(0o600)
    assert "./a" in images.refusal("build", source, "x", user=BOB)
    (source / "deep").chmod(0o700)
    assert f"cannot read {source}/deep" in images.refusal("build", source, "x", user=BOB)
    assert "only an administrator" in images.refusal("publish", "--raw", "/bin/sh", "x", user=BOB)
    store = images.cluster.directory / "images/0"
    assert os.listdir(store) == ["format"] and store.stat().st_mode & 0o777 == 0o700

    images.configure(root_squash="yes", sources=None)
    assert "which images are built from" in images.refusal("build", source, "x")
    (images.cluster.export / "link").symlink_to(source)
    assert "which images" in images.refusal("build", images.cluster.export / "link", "x")
    shutil.move(source, images.cluster.export)
    assert "Permission denied" in images.refusal("build", images.cluster.mount() / "source", "x")


@needs(root=True)
def test_user_whom_no_server_can_name_sees_only_what_is_for_everyone(images, source):
    images.build(source, "open", "--share", "everyone")
    images.build(source, "closed", "--share", PROJECT_GROUP)
    (images.cluster.directory / "run/rofsd-0.sock").unlink()
    assert images.labels(user=BOB) == ["open:1"]
    assert "cannot tell who you are" in images.refusal("build", source, "x", user=BOB)


def test_another_clusters_key_is_refused(images, scratch):
    (scratch / "key").write_bytes(noise(32))
    (scratch / "key").chmod(0o600)
    images.cluster.configure("cluster", key=scratch / "key")
    assert "refused this node's key" in images.refusal("list")


def test_bad_names_and_arguments_are_refused_before_anything_is_stored(start_images, source):
    images = start_images(owner=ORDINARY)
    for label in "../x", "a/b", ".x", "x:../1", "x:", ":1", "x:1:2", "a b", "é", "x" * 65, "":
        assert "is not NAME or NAME:VERSION" in images.refusal("build", source, label, status=2)
    assert "no group" in images.refusal("build", source, "x", "--share", "no such")
    assert "No such file" in images.refusal("build", source / "absent", "x")
    assert "Not a directory" in images.refusal("build", source / "a", "x")
    assert "name the version" in images.refusal("remove", "x", status=2)
    assert "there is no image x:1" in images.refusal("remove", "x:1")
    assert 'did you mean "mount"' in images.refusal("muont", status=2)
    assert os.listdir(images.cluster.directory / "images/0") == ["format"]
    images.cluster.kill("rofsd-0")
    assert "nothing listens on" in images.refusal("list")


def test_store_of_another_format_or_with_other_files_is_refused_untouched(images, source):
    image = images.build(source, "x")
    images.cluster.down()
    store = images.stored(image).parent
    check = [images.product.rofsd, "-c", images.cluster.config(), "--check"]
    assert "is good for rofsd-0" in images.product.run(*check).stdout
    assert (store / "format").read_text() == "rofs store 1\n"
    (store / "format").write_text("rofs store 2\n")
    for words in check, check[:-1]:
        assert "not of format 1" in images.product.run(*words, check=False).stderr
    (store / "format").unlink()
    assert "other files" in images.product.run(*check[:-1], check=False).stderr
    assert digest_of(images.stored(image)) == image["digest"]
