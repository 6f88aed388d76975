"""The manual's code runs, and prints what the manual says that it prints."""

import importlib.util
import re
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).resolve().parents[1]
_spec = importlib.util.spec_from_file_location("refresh", ROOT / "docs" / "refresh.py")
refresh = importlib.util.module_from_spec(_spec)
_spec.loader.exec_module(refresh)

EXAMPLES = sorted((ROOT / "docs" / "examples").glob("*.py"))
NUMBER = re.compile(r"(-?\d+\.\d+(?:e[+-]\d+)?)")


def text_of(path):
    return path.read_text(encoding="utf-8")


def words_and_numbers(output):
    parts = NUMBER.split(output)
    return [part.split() for part in parts[::2]], [float(part) for part in parts[1::2]]


@pytest.fixture(autouse=True)
def in_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", refresh.PAGES, ids=lambda page: page.name)
def test_page_runs_and_shows_its_real_output(page):
    if "from distributed import" in text_of(page):
        pytest.importorskip("distributed")
    runs = list(refresh.run_page(page))
    assert len(runs) >= text_of(page).count("```python")
    for run in runs:
        if run.shown is None:
            continue
        assert run.shown and run.printed
        if not run.sampled:
            words, numbers = words_and_numbers(run.printed)
            shown_words, shown_numbers = words_and_numbers(run.shown)
            mend = f"Run `python docs/refresh.py`. The code prints:\n{run.printed}"
            assert shown_words == words, mend
            # A number that is printed in full differs in its last digits between processors.
            assert shown_numbers == pytest.approx(numbers, rel=1e-8, abs=0), mend
    if page.parent == refresh.DOCS:
        drawn = {picture.name for picture in Path().glob("*.png")}
        assert set(re.findall(r"\]\(images/(.+?)\)", text_of(page))) <= drawn


@pytest.mark.parametrize("script", EXAMPLES, ids=lambda script: script.name)
def test_example_runs(script):
    options = " --replications 2" if "--replications" in text_of(script) else ""
    printed = refresh.run_example(script.name + options)
    assert len(NUMBER.findall(printed)) >= 8
    assert "nan" not in printed.lower().split()


def test_table1_script_prints_the_published_table():
    reference = pd.read_csv(ROOT / "tests" / "reference" / "table1.csv", index_col="term")
    rows = dict(line.split(maxsplit=1) for line in refresh.run_example("table1.py").splitlines())
    for term, published in reference.iterrows():
        cells = rows[term].split()
        marks = published[["bic", "aic", "hpm_1", "hpm_10", "hpm_n"]]
        assert [cell == "x" for cell in cells[:5]] == [mark == 1 for mark in marks]
        assert list(map(float, cells[5:])) == published.filter(like="printed_p").tolist()


def test_links_lead_to_files_and_every_picture_is_shown():
    targets = {
        (page.parent / target).resolve()
        for page in refresh.PAGES
        for target in re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", text_of(page))
    }
    assert [target for target in targets if not target.exists()] == []
    assert set((refresh.DOCS / "images").iterdir()) <= targets


def test_refresh_rewrites_stale_output_and_nothing_else(tmp_path):
    page = tmp_path / "page.md"
    text = "```python\nx = 6\n```\n\nProse.\n\n```python\nprint(7 * x)\n```\n\n```text\n{}\n```\n"
    page.write_text(text.format("stale"))
    refresh.refresh(page, simulations=False)
    assert page.read_text() == text.format(42)
