"""Spillway builds from nothing but its source: with its optional features off."""
import os

import pytest

from harness import commands
from harness.mounts import mounts_under
from harness.needs import need
from harness.pages import FEATURES, SOURCE, assert_prints, shell_blocks

pytestmark = [pytest.mark.long, pytest.mark.unsanitized]

BUILD_PATIENCE = 1200


def build(directory, *options):
    """With no network, if the run has a namespace of its own."""
    script = 'meson setup "$0" "$@" && meson install -C "$0"'
    commands.run(["sh", "-c", script, directory / "build", SOURCE, f"--prefix={directory}/.local",
                  "-Dbuildtype=debug", "-Dwerror=true", *options], timeout=BUILD_PATIENCE)


def test_readme_works_on_a_build_with_every_feature_off(scratch):
    need(os.access("/dev/fuse", os.W_OK), "/dev/fuse")
    build(scratch, "-Dauto_features=disabled")
    assert not list(scratch.glob(".local/lib/*hdf5*"))
    script = next(block for block in shell_blocks("README.md") if "spillway up" in block)
    try:
        ended = commands.run(["bash", "-ec", script], env={"HOME": str(scratch)}, timeout=300)
        assert_prints(script, ended.stdout)
        assert not mounts_under(scratch)
    finally:
        commands.run([scratch / ".local/bin/spillway", "down", scratch / "cluster"], check=False)


@pytest.mark.parametrize("feature", FEATURES)
def test_builds_with_one_feature_off(scratch, feature):
    build(scratch, f"-D{feature}=disabled")
