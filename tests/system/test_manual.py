"""The manual's links lead somewhere, and its lists and quotations are today's."""
import re

import pytest

from harness.helps import programs
from harness.pages import FEATURES, SOURCE

pytestmark = pytest.mark.unsanitized

PAGES = sorted([*SOURCE.glob("*.md"), *SOURCE.glob("docs/*.md")])


def prose(page):
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text())


def anchors(page):
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
            for heading in re.findall(r"(?m)^#+ (.*)", prose(page))}


def test_every_link_leads_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / path if path else page
            if not target.exists() or anchor and anchor not in anchors(target):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert not broken


def test_readme_lists_every_page():
    readme = (SOURCE / "README.md").read_text()
    assert not [page for page in SOURCE.glob("docs/*.md") if f"(docs/{page.name})" not in readme]


def test_map_of_the_code_has_every_part():
    text = (SOURCE / "CONTRIBUTING.md").read_text()
    parts = re.findall(r"subdir\('(\w+)", (SOURCE / "meson.build").read_text())
    assert parts and not [part for part in parts if f"| `{part}/" not in text]


def test_troubleshooting_quotes_real_messages(product):
    quoted = re.findall(r"(?m)^\| `([a-z][^`]* [^`]*)` \|",
                        (SOURCE / "docs/troubleshooting.md").read_text())
    texts = b"".join(program.read_bytes() for program in programs(product))
    assert quoted and not [message for message in quoted if message.encode() not in texts]


def test_spack_recipe_has_every_optional_feature():
    recipe = next(SOURCE.glob("packaging/spack/**/spillway/package.py")).read_text()
    assert set(re.findall(r'(?m)^    "(\w+)": \(', recipe)) == set(FEATURES) - {"man", "tests"}
