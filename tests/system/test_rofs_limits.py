"""No user can fill an image server's store, or keep it from building for others."""
import os

import pytest

from harness.images import make_tree, noise
from harness.needs import need_root
from harness.users import ALICE, BOB, CAROL
from harness.waiting import wait_until


@pytest.fixture
def source(scratch):
    need_root()
    return make_tree(scratch / "source", {"f": noise(300_000)})


def test_images_per_user(images, source):
    images.cluster.reload("rofsd-0", "rofs", images_per_user=1)
    images.build(source, "a", user=ALICE)
    assert "images_per_user" in images.refusal("build", source, "other", user=ALICE)
    images.build(source, "b", user=BOB)
    for _ in range(2):
        images.build(source, "roots")
    images.run("remove", "a:1", user=ALICE)
    images.build(source, "other", user=ALICE)


def test_space_per_user_ends_a_build_that_outgrows_it(images, source):
    images.cluster.reload("rofsd-0", "rofs", space_per_user="500k")
    store = images.cluster.directory / "images/0"
    images.build(source, "a", user=ALICE)
    before = sorted(os.listdir(store))
    assert "space_per_user" in images.refusal("build", source, "a", user=ALICE)
    assert sorted(os.listdir(store)) == before
    images.build(source, "b", user=BOB)


def test_builds_at_once(images, source, scratch):
    endless = scratch / "endless"
    endless.mkdir()
    with open(endless / "hole", "wb") as file:
        file.truncate(1 << 42)
    images.cluster.reload("rofsd-0", "rofs", builds=3)
    store = images.cluster.directory / "images/0"

    def start(user):
        drafts = len(os.listdir(store))
        build = images.product.start(*images.words("build", endless, f"u{user.uid}"), user=user)
        wait_until(lambda: len(os.listdir(store)) > drafts, "the build to start")
        return build

    with start(ALICE), start(ALICE):
        assert "you have 2 builds" in images.refusal("build", source, "a", user=ALICE)
        with start(BOB):
            assert "[rofs] builds" in images.refusal("build", source, "c", user=CAROL)
    wait_until(lambda: images.run("build", source, "a", user=ALICE, check=False).returncode == 0,
               "the builds of those who left to end")
