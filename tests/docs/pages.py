"""Finding the code in README.md and docs/."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = {path.name: path.read_text("utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}

_BLOCK = re.compile(r"(^<!-- parse only: [^\n]+ -->\n+)?^( *)```(\w*)\n(.*?)^\2```", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    language: str
    code: str
    parse_only: bool  # it needs a server, a GPU or hours

    def commands(self):
        lines = self.code.replace("\\\n", " ").splitlines()
        if self.language == "console":
            lines = [line[2:] for line in lines if line.startswith("$ ")]
        return [words for words in map(words_of, lines) if words]


def words_of(command):
    words = shlex.split(command, comments=True)
    while words and (words[0] == "./run" or re.match(r"[A-Z_]+=", words[0])):
        del words[0]
    return words[:-1] if words[-1:] == ["&"] else words


def blocks(page):
    return [
        Block(language, re.sub(f"(?m)^{indent}", "", code), bool(mark))
        for mark, indent, language, code in _BLOCK.findall(PAGES[page])
    ]


def inline_code(page):
    return [" ".join(code.split()) for code in re.findall(r"`([^`]+)`", _BLOCK.sub("", PAGES[page]))]
