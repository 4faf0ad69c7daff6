"""Run the guides, and rewrite their output from what really came out: `python -m benchmarks.guides [NAME ...]`.

A guide's fenced blocks run in order, in an empty folder that has a clone's `docs` and demo:

- `sh` and `python` blocks are run. With `skip` after the language, they need data that is not here, so only their
  `heartgraph` options are checked, as are those of `heartgraph serve`.
- A `toml` block whose first line is `# PATH` is saved there.
- A `text` block holds what the last block printed. `from="WORDS"` and `until="WORDS"` after the language cut it at the
  lines that have those words. A command may fail only if that block is `from="Error:"`.

Prose that quotes an output puts the number in bold, so that `misquoted` can find it when the output changes.
"""

import contextlib
import io
import os
import re
import shlex
import subprocess
import sys
import textwrap
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from typer.main import get_command

from engine.cli import app
from engine.errors import HeartGraphError

ROOT = Path(__file__).parents[1]
GUIDES = sorted((ROOT / "docs" / "guides").glob("*.md"))
BLOCK = re.compile(r"^```(?P<language>\w+)(?P<notes>.*)\n(?P<body>(?s:.*?))^```$", re.MULTILINE)
QUICK = ["--members", "2", "--epochs", "1", "--text-model", "none"]
"""What a quick run adds to `heartgraph train`."""
COLUMNS = 104
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")


def _run_commands(script: str, skip: bool, quick: bool) -> None:
    """Run each line. `heartgraph` runs in this process, so that a guide imports torch only once."""
    for line in script.replace("\\\n", " ").splitlines():
        match shlex.split(line, comments=True):
            case ["heartgraph", name, *arguments] if skip or name == "serve":
                get_command(app).commands[name].make_context(name, arguments)  # type: ignore[attr-defined]
            case ["heartgraph", name, *arguments]:
                app([name, *arguments, *(QUICK if quick and name == "train" else [])], standalone_mode=False)
            case [_, *_] if not skip:
                print(subprocess.check_output(line, shell=True, encoding="utf-8"), end="")


def excerpt(printed: str, notes: str) -> str:
    """Return the lines that a `text` block asks for, without trailing spaces or runs of blank lines."""
    text = re.sub(r"\n{3,}", "\n\n", re.sub(r" +$", "", printed, flags=re.MULTILINE))
    for end, words in re.findall(r'(from|until)="(.*?)"', notes):
        if not (line := re.search(f"^.*{re.escape(words)}", text, re.MULTILINE)):
            raise ValueError(f"No line has “{words}” in:\n{text}")
        text = text[line.start() :] if end == "from" else text[: line.start()]
    return text.strip("\n") + "\n"


def _with_real_output(guide: str, folder: str, quick: bool) -> str:
    os.chdir(folder)
    os.environ.update(COLUMNS=str(COLUMNS), LOKY_MAX_CPU_COUNT="1")  # workers would each import torch again
    Path("artifacts").mkdir()
    for name in "docs", "artifacts/demo":
        Path(name).symlink_to(ROOT / name)
    printed = io.StringIO()
    namespace: dict[str, Any] = {"__name__": "__main__"}

    def run(block: re.Match[str]) -> str:
        nonlocal printed
        language, notes, body = block.groups()
        if language == "text":
            return f"```text{notes}\n{excerpt(printed.getvalue(), notes)}```"
        with contextlib.redirect_stdout(printed := io.StringIO()):
            try:
                if language == "sh":
                    _run_commands(body, "skip" in notes, quick)
                elif language == "python" and "skip" not in notes:
                    exec(body, namespace)
                elif language == "toml" and (file := re.match(r"# (\S+)\n", body)):
                    Path(file[1]).write_text(body, "utf-8")
            except HeartGraphError as error:
                if not guide[block.end() :].lstrip().startswith('```text from="Error:"'):
                    raise
                print(*(textwrap.fill(line, COLUMNS) for line in f"Error: {error}".splitlines()), sep="\n")
        return block[0]

    return BLOCK.sub(run, guide)


def with_real_output(guide: str, quick: bool = False) -> str:
    """Run a guide's text in a process of its own, and return it with each `text` block as it came out."""
    with TemporaryDirectory() as folder, ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(_with_real_output, guide, folder, quick).result()


def misquoted(guide: str) -> list[str]:
    """Return the bold numbers that are in no output of their own section."""
    wrong = []
    for section in guide.split("\n## "):
        output = " ".join(block["body"] for block in BLOCK.finditer(section) if block["language"] == "text")
        quoted = re.findall(r"\*\*[−+]?(\d[^*]*)\*\*", BLOCK.sub("", section))
        wrong += [words for words in quoted if not {*_NUMBER.findall(words)} <= {*_NUMBER.findall(output)}]
    return wrong


if __name__ == "__main__":
    for page in [ROOT / "docs" / "guides" / f"{name}.md" for name in sys.argv[1:]] or GUIDES:
        page.write_text(text := with_real_output(page.read_text("utf-8")), "utf-8")
        print(f"Rewrote {page.name}. Bold numbers to correct: {', '.join(misquoted(text)) or 'none'}.")
