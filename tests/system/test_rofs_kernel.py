"""The kernel's own iSCSI initiator, on Debian's kernel in an emulated machine."""
import hashlib
import shutil
from pathlib import Path

import pytest

from harness import commands
from harness.cases import needs
from harness.images import make_tree, noise
from harness.needs import need

HERE = Path(__file__).parent
CONFIG = """
[cluster]
key = key
run_dir = run
node = 0
[rofs]
servers = 127.0.0.1:3260, 127.0.0.1:3261
store = 0
mount = rofs
initiator = kernel
read_ahead = 256k
patience = 300
[rofsd-1]
store = 1
"""


@pytest.mark.unsanitized
@needs(root=True, programs=["qemu-system-x86_64", "iscsid", "busybox", "cpio"])
def test_open_iscsi_mounts_an_image_and_follows_it_to_another_server(images, scratch):
    need(Path("/var/cache/spillway-guest/wanted").exists(), "tests/in-guest --prepare")
    files = {"big": noise(4 << 20), **{f"d/{number}": noise(999, number) for number in range(20)}}
    source = make_tree(scratch / "source", files)
    images.build(source, "open", "--share", "everyone")
    image = images.build(source, "private")
    for server in "0", "1":
        shutil.copytree(images.stored(image).parent, scratch / server)
    shutil.copy(images.cluster.directory / "key", scratch)
    (scratch / "spillway.conf").write_text(CONFIG)
    (scratch / "sums").write_text("".join(f"{hashlib.md5(content).hexdigest()}  {name}\n"
                                          for name, content in files.items()))
    prefix = images.product.prefix
    result = commands.run([HERE.parent / "in-guest", "bash", HERE / "programs/kernel_initiator.sh"],
                          env={"PATH": f"{prefix}/bin:{prefix}/sbin:{commands.SEARCH_PATH}"},
                          cwd=scratch, timeout=660)
    assert [line for line in result.stdout.splitlines() if line.startswith("PASSED")] == [
        "PASSED: open-iscsi by hand", "PASSED: failover", "PASSED: umount with no server"]
