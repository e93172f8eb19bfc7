"""
docs/performance.md. A run writes the sections that it has measured, and the summary is then made
from all sections as they stand. The rest is written by hand, the causes of the misses too.
"""
import re
from collections.abc import Mapping
from pathlib import Path

from . import plot, report
from .comparisons import COMPARISONS
from .model import Comparison, Figures
from .testbed import Failure

CAUSES = "Causes of the misses"


def anchor(heading: str) -> str:
    return "#" + re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")


def target_lines(section: str) -> list[list[str]]:
    """The title, goal, figure and result of each."""
    lines = ([cell.strip() for cell in line.split("|")[1:-1]] for line in section.splitlines())
    return [cells for cells in lines if cells[3:] in ([report.MET], [report.MISSED])]


def summary(sections: Mapping[str, str]) -> str:
    judged = {title: lines for title, text in sections.items() if (lines := target_lines(text))}
    results = {title: [line[3] == report.MET for line in lines] for title, lines in judged.items()}
    return "\n".join([
        report.tally([result for each in results.values() for result in each]),
        report.table([["Table", "Its first target", "target", "measured", "met"],
                      *([f"[{title}]({anchor(title)})", *lines[0][:2],
                         lines[0][2].partition(" (")[0], f"{sum(results[title])} of {len(lines)}"]
                        for title, lines in judged.items())], labels=2)])


class Page:
    def __init__(self, path: Path) -> None:
        self.path = path

    def _cut(self, part: str) -> tuple[str, str, str]:
        """The text before that part, the part, and the text after it."""
        marks = rf"(.*<!-- bench/compare writes the {part} -->\n)(.*?)(<!-- end -->.*)"
        found = re.fullmatch(marks, self.path.read_text(), re.DOTALL)
        if not found:
            raise Failure(f"{self.path}: the marks round the {part} are missing; "
                          "restore them from git")
        return found[1], found[2], found[3]

    def _write(self, part: str, text: str) -> None:
        head, _, tail = self._cut(part)
        self.path.write_text(f"{head}\n{text}\n{tail}")

    def _sections(self) -> dict[str, str]:
        return {text.partition("\n")[0]: f"### {text.rstrip()}\n"
                for text in self._cut("results")[1].split("\n### ")[1:]}

    def update(self, comparison: Comparison, figures: Figures, remark: str) -> None:
        parts = report.section(comparison, figures)
        if comparison.picture:
            picture = self.path.with_name(f"{self.path.stem}-{comparison.picture}.png")
            plot.draw(figures, picture, [comparison])
            parts.insert(2, f"![The table above, plotted]({picture.name})\n")
        known = self._sections() | {comparison.title: "\n".join([*parts, remark])}
        sections = {each.title: known[each.title] for each in COMPARISONS if each.title in known}
        self._write("results", "\n".join(sections.values()))
        self._write("summary", summary(sections))

    def results(self) -> dict[str, bool]:
        """By title, whether each target on the page is met."""
        return {line[0]: line[3] == report.MET for line in target_lines(self._cut("results")[1])}

    def explained(self) -> set[str]:
        """The targets that have a cause: a list item with their titles in bold, and more words."""
        text = re.split(r"\n##?#? ", self.path.read_text().partition(f"# {CAUSES}\n")[2])[0]
        items = (re.split(r"\*\*", " ".join(item.split()))
                 for item in re.findall(r"(?m)^- (.*(?:\n .*)*)", text))
        return {title for parts in items if re.search(r"\w", parts[-1]) for title in parts[1::2]}

    def gaps(self, results: Mapping[str, bool]) -> list[str]:
        """A line for each miss that has no cause, and each cause that has no miss."""
        explained = self.explained()
        return [f"met, but {self.path.name} gives a cause for missing it: {title}" if is_met
                else f"missed, and {self.path.name} gives no cause: {title}"
                for title, is_met in results.items() if is_met == (title in explained)]
