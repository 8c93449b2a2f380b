"""The page against the table of causes. Run this file to write the page's two tables anew."""

import ast
import re
from pathlib import Path

from jetson_completion_core.pipeline.causes import CAUSES

ROOT = Path(__file__).resolve().parents[2]
PAGE = ROOT / "docs/troubleshooting.md"
HEAD = "| Cause | Meaning | Fix |\n|---|---|---|\n"


def source_nodes():
    for path in ROOT.glob("jetson_completion_*/**/*.py"):
        yield from ast.walk(ast.parse(path.read_text("utf-8")))


def table(stops):
    rows = []
    for name, cause in CAUSES.items():
        fix = re.sub("^or ", "set sync.lidar_offset_s to the value in the message, or ", cause.fix)
        fix = fix or (
            "the message itself gives the fix" if cause.level else "none: it is only counted"
        )
        fix = fix if re.match(r"\w+\.", fix) else fix[0].upper() + fix[1:]
        rows += [f"| `{name}` | {cause.meaning} | {fix} |\n"] * (cause.stops == stops)
    return HEAD + "".join(rows)


def with_tables(page):
    tables = iter([table(stops=True), table(stops=False)])
    return re.sub(re.escape(HEAD) + r"(\|.*\n)*", lambda _: next(tables), page)


def test_the_page_has_the_table_of_causes():
    page = PAGE.read_text("utf-8")
    assert page.count(HEAD) == 2 and page == with_tables(page)


def test_the_table_has_every_cause_that_the_source_names_and_no_other():
    takers = "FrameError", "finding", "warn", "dropped", "_dropped", "affected"
    named, texts = set(), []
    for node in source_nodes():
        if isinstance(node, ast.Call) and node.args and isinstance(node.args[0], ast.Constant):
            if getattr(node.func, "id", getattr(node.func, "attr", "")) in takers:
                named.add(node.args[0].value)
        if isinstance(node, ast.Constant):
            texts.append(node.value)
    assert len(named) > 40 and named - set(CAUSES) == set()
    assert [name for name in CAUSES if texts.count(name) < 2] == []


def test_the_quoted_words_are_ones_that_we_print():
    texts = [str(node.value) for node in source_nodes() if isinstance(node, ast.Constant)]
    cells = re.findall(r"^\| (.*?) \|", PAGE.read_text("utf-8"), re.MULTILINE)
    quoted = re.findall(r'"([^"]+)"', "\n".join(cells))
    assert len(quoted) > 15
    assert [words for words in quoted if not any(words in text for text in texts)] == []


if __name__ == "__main__":
    PAGE.write_text(with_tables(PAGE.read_text("utf-8")), "utf-8")
