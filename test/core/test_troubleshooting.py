import ast
import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def test_the_quoted_words_are_ones_that_we_print():
    texts = [
        node.value
        for path in ROOT.glob("jetson_completion_*/**/*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Constant) and isinstance(node.value, str)
    ]
    page = (ROOT / "docs/troubleshooting.md").read_text("utf-8")
    quoted = re.findall(r'"([^"]+)"', "\n".join(re.findall(r"^\| (.*?) \|", page, re.MULTILINE)))
    # The name of the sensor is filled into these.
    quoted = [re.sub("^no (image|scan) has", " has", words) for words in quoted]
    assert len(quoted) > 50
    assert [words for words in quoted if not any(words in text for text in texts)] == []
