"""The source tree: its optional features, and the commands in its manual."""
import re
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[3]
FEATURES = re.findall(r"option\('(\w+)',\s+type: 'feature'",
                      (SOURCE / "meson_options.txt").read_text())


def shell_blocks(page):
    return re.findall(r"(?ms)^```sh\n(.*?)^```", (SOURCE / page).read_text())


def assert_prints(script, output):
    """A command that ends in "# prints TEXT" has printed that."""
    for text in re.findall(r"# prints (.*)", script):
        assert text in output, output
