"""Each installed program's man page has the commands and options of its --help, and no others."""
import re
from pathlib import Path

import pytest

from harness import commands
from harness.helps import helps, options, programs
from harness.needs import need, need_programs

pytestmark = pytest.mark.unsanitized

SOURCES = Path(__file__).resolve().parents[2] / "docs/man"


@pytest.fixture
def pages(product):
    """{name.section: its path}"""
    found = {path.name: path for path in product.prefix.glob("share/man/man?/*")}
    need(found, "a build with man pages")
    return found


def source_for(program, pages):
    """The program's page, with any that are named for one of its commands."""
    section = 8 if program.parent.name == "sbin" else 1
    assert f"{program.name}.{section}" in pages
    others = {other.name for other in program.parent.iterdir()} - {program.name}
    return "".join(path.read_text() for path in SOURCES.glob(f"*.{section}.scd")
                   if (name := path.name.rsplit(".", 2)[0]) not in others
                   and name.split("-")[0] == program.name or name == program.name)


def in_bold(source):
    return re.findall(r"(?<!\\)\*([^*]+)\*", source.replace("\\*", ""))


def test_page_and_help_agree(product, pages):
    faults = []
    for program in programs(product):
        source, shown = source_for(program, pages), helps(product, program)
        bold = " ".join(in_bold(source))
        headings = " ".join(re.findall(r"(?m)^#+ (.*)", source)).lower()
        said = "".join(shown.values())
        missing = options(said) - set(re.findall(r"--?\w[\w-]*", bold))
        missing |= {word for words in shown for word in words} - set(
            re.findall(r"[a-z][a-z-]*", f"{bold} {headings}"))
        extra = set(re.findall(r"(?<!\\)\*(--[a-z-]+)\*", source)) - options(said)
        if program.name.startswith("mount."):
            told, written = (set(re.findall(r"(\w+)\*?=", text)) for text in (said, source))
            missing |= told - written
            extra |= set(re.findall(r"\*(\w+)\*=", source)) - told
        faults += [f"{program.name}'s page lacks {word}" for word in sorted(missing)]
        faults += [f"{program.name} --help lacks {word}" for word in sorted(extra)]
    assert not faults, "\n".join(faults)


def test_commands_are_found_at_every_depth(product):
    assert {("du",), ("group", "add")} < set(helps(product, product.hadash))


def test_every_program_tells_its_version(product):
    for program in programs(product):
        assert re.fullmatch(rf"{program.name} \(Spillway\) [\d.]+\n",
                            product.run(program, "--version").stdout)


def test_every_page_is_installed_and_formats_cleanly(pages):
    need_programs("man")
    assert set(pages) == {path.stem for path in SOURCES.glob("*.scd")}
    for path in pages.values():
        ended = commands.run(["man", "--warnings", "--local-file", path],
                             env={"LC_ALL": "C.UTF-8", "MANWIDTH": "80"})
        assert "NAME" in ended.stdout and not ended.stderr, f"{path.name}: {ended.stderr}"
