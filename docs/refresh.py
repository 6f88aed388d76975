"""Run the manual's code, and write its output and its pictures back into the pages.

A ``text`` block that directly follows a ``python`` block, or a ``bash`` block that runs one of
docs/examples, is that block's output. A line ``<!-- sampled -->`` between the two says that the
numbers rest on random draws, so that the tests do not compare them. A PNG file that the code
saves is copied to docs/images if a page shows it.
"""

import argparse
import contextlib
import io
import re
import runpy
import shlex
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import matplotlib.pyplot as plt
import pandas as pd
from PIL import Image

DOCS = Path(__file__).resolve().parent
PAGES = [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]

_BLOCK = re.compile(
    r"^```(?P<language>python|bash)\n(?P<code>(?:(?!```).*\n)*)```\n"
    r"(?:\n(?P<sampled><!-- sampled -->\n\n?)?```text\n(?P<shown>(?:(?!```).*\n)*)```\n)?",
    re.MULTILINE,
)
_EXAMPLE = re.compile(r"python docs/examples/(\w+\.py.*)\n")


class Run(NamedTuple):
    """What a block printed, beside what its page shows and where."""

    printed: str
    shown: str | None
    span: tuple[int, int]
    sampled: bool


@contextlib.contextmanager
def captured() -> Iterator[io.StringIO]:
    """Collect what is printed, laid out the same in any terminal."""
    plt.switch_backend("Agg")
    layout = pd.option_context("display.width", 100, "display.max_columns", 20)
    with layout, contextlib.redirect_stdout(io.StringIO()) as output:
        yield output
    plt.close("all")


def run_example(command: str) -> str:
    """Run a script of docs/examples, given with its options, and return what it prints."""
    name, *options = shlex.split(command)
    path = str(DOCS / "examples" / name)
    with captured() as output, mock.patch.object(sys, "argv", [path, *options]):
        runpy.run_path(path, run_name="__main__")
    return output.getvalue()


def run_page(page: Path, simulations: bool = False) -> Iterator[Run]:
    """Run a page from top to bottom, as one script, in the working directory."""
    text, names = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in _BLOCK.finditer(text):
        sampled = bool(block["sampled"])
        if block["language"] == "python":
            # The padding makes a traceback give the line's number in the page.
            source = "\n" * text.count("\n", 0, block.start("code")) + block["code"]
            with captured() as output:
                exec(compile(source, page, "exec"), names)
            printed = output.getvalue()
        elif (example := _EXAMPLE.fullmatch(block["code"])) and (simulations or not sampled):
            printed = run_example(example[1])
        else:
            continue
        printed = "".join(f"{line.rstrip()}\n" for line in printed.splitlines())
        yield Run(printed, block["shown"], block.span("shown"), sampled)


def refresh(page: Path, simulations: bool) -> None:
    """Rewrite one page's shown output, and the pictures that its code draws."""
    text = page.read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for run in reversed(list(run_page(page, simulations))):
            if run.shown is not None:
                text = text[: run.span[0]] + run.printed + text[run.span[1] :]
        for picture in Path().glob("*.png"):
            if f"images/{picture.name}" in text:
                # A palette makes the file about a third of the size.
                with Image.open(picture) as image:
                    small = image.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE)
                small.save(DOCS / "images" / picture.name, optimize=True)
    page.write_text(text, encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pages", nargs="*", type=Path, default=PAGES, help="by default, all")
    parser.add_argument(
        "--simulations", action="store_true", help="also repeat the simulation studies, in full"
    )
    options = parser.parse_args()
    for page in options.pages:
        print(page.name, flush=True)
        refresh(page.resolve(), options.simulations)


if __name__ == "__main__":
    main()
