"""Bash completes what --help shows, for every installed program."""
import os
import shlex

import pytest

from harness import commands
from harness.helps import helps, options, programs
from harness.needs import need

pytestmark = pytest.mark.unsanitized

FRAMEWORK = "/usr/share/bash-completion/bash_completion"

# For each argument, does what bash does for a Tab at the end of that line.
TAB = rf"""
source {FRAMEWORK}
for COMP_LINE; do
    COMP_POINT=${{#COMP_LINE}} COMPREPLY=()
    read -ra COMP_WORDS <<<"${{COMP_LINE//=/ = }}"
    [[ $COMP_LINE != *' ' ]] || COMP_WORDS+=('')
    COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
    __load_completion "$COMP_WORDS"
    [[ $(complete -p "$COMP_WORDS") =~ -F\ ([^ ]+) ]] && "${{BASH_REMATCH[1]}}" "$COMP_WORDS"
    echo "${{COMPREPLY[*]}}"
done
"""


@pytest.fixture
def complete(product, scratch):
    need(os.path.exists(FRAMEWORK), "the package bash-completion")

    def offers(*lines):
        ended = commands.run(["bash", "-c", TAB, "bash", *lines], cwd=scratch, env={
            "PATH": f"{product.prefix}/bin:{product.prefix}/sbin:{commands.SEARCH_PATH}",
            "XDG_DATA_DIRS": str(product.prefix / "share")})
        return dict(zip(lines, (set(line.split()) for line in ended.stdout.splitlines()),
                        strict=True))
    return offers


def test_every_command_and_option_is_offered(product, complete):
    wanted = {}
    for program in programs(product):
        shown = helps(product, program)
        for words, text in shown.items():
            line = shlex.join([program.name, *words])
            wanted[f"{line} -"] = options(text)
            wanted[f"{line} "] = {other[-1] for other in shown if other and other[:-1] == words}
    for line, offered in complete(*(line for line in wanted if wanted[line])).items():
        assert offered >= wanted[line] if line.endswith("-") else offered == wanted[line], line


def test_offers_fit_the_place(complete, scratch):
    wanted = {
        "hadash stage-": "stage-in stage-out",
        "hadash -c group gr": "group",
        "hadash --config=x --json group re": "remove",
        "hadash group add ": "",
        "hadash find . -mm": "-mmin",
        "hadash stage-out --b": "--bwlimit",
        "rofs mount --at ": "",  # and so bash offers files
        "spillway -c ": "",
        "spillway run --pl": "--plugins",
        "spillway run --plugins sha256su": "sha256sum",
        "spillway run -- sha256su": "sha256sum",
        "spillway run hadash fs": "fsck",
        "spillway $(touch made) `touch made` ": None,
    }
    for line, offered in complete(*wanted).items():
        assert wanted[line] is None or offered == set(wanted[line].split()), line
    assert not list(scratch.iterdir())
