import csv
import dataclasses
import html
import io
import pickle
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from statsmodels.iolib.summary import Summary
from statsmodels.iolib.table import SimpleTable

from bayesvs.report import cells
from bayesvs.report.summary import fit_summary, table_summary

AWKWARD = [
    "<b>x</b> & y",
    "C(g, Sum)",
    'Q("a b")',
    "=1+1",
    "@home",
    "-x",
    "[lag]",
    "*star",
    "a_b^2~{c}\\d",
    "$US$ 5% #1",
    "año",
    "βΩ",
    "收入",
    "two\nlines",
]


def row(table, label):
    return next(cells for cells in table.data if cells[0] == label)


def assert_tidy(text, width=80):
    lines = text.split("\n")
    assert max(map(cells.display_width, lines)) <= width
    assert all(line == line.rstrip() for line in lines)
    assert len({len(line) for line in lines if re.fullmatch("=+|-+", line)}) == 1


@pytest.fixture
def awkward(make_content):
    """Summaries with awkward names in every place that takes one."""
    effect = pd.DataFrame(1.0, AWKWARD, ["mean", "sd", "ci_lower", "ci_upper"])
    facts = dict(zip(AWKWARD, AWKWARD, strict=True))
    content = make_content(AWKWARD, facts=facts, effect=effect, notes=tuple(AWKWARD))
    frame = pd.DataFrame(dict.fromkeys(AWKWARD, AWKWARD), pd.Index(AWKWARD, name="=<b>_"))
    return [fit_summary(content), table_summary("=<b>_", facts, [frame], AWKWARD)]


def test_body_fat_takes_one_screen(make_content):
    summary = fit_summary(make_content())
    assert isinstance(summary, Summary)
    assert all(isinstance(table, SimpleTable) for table in summary.tables)
    assert str(summary) == repr(summary) == summary.as_text()
    assert_tidy(str(summary), 78)
    assert len(str(summary).splitlines()) <= 50
    assert "Top 5 models: 45.3% of the posterior" in str(summary)
    assert summary._repr_html_() == summary.as_html()
    assert summary._repr_latex_() == summary.as_latex()
    assert str(pickle.loads(pickle.dumps(summary))) == str(summary)


def test_the_second_table_holds_the_coefficients(make_content):
    content = make_content(alpha=0.1)
    table = pd.read_csv(io.StringIO(fit_summary(content).tables[1].as_csv()), index_col=0)
    assert list(table) == ["prior", "PIP", "mean", "sd", "[0.05", "0.95]", "P(>0)"]
    assert list(table.index) == list(content.coefficients.index)
    np.testing.assert_allclose(table, content.coefficients.iloc[:, 2:], atol=5e-4)


@pytest.mark.parametrize("scale", [1e-120, 1e-9, 1e-4, 1e-2, 1e3, 1e6, 1e9, 1e120])
def test_numbers_of_any_size_keep_their_digits_and_their_columns(make_content, scale):
    content = make_content([f"eighteen_letters{i:02}" for i in range(13)])
    estimates = ["mean", "sd", "ci_lower", "ci_upper"]
    content.coefficients[estimates] *= scale
    summary = fit_summary(content)
    assert_tidy(str(summary))
    lines = summary.tables[1].as_text().splitlines()[4:-1]
    assert len({tuple(m.end() for m in re.finditer(r"\S+", line)) for line in lines}) == 1
    printed = [[float(cell) for cell in line.split()[3:7]] for line in lines]
    np.testing.assert_allclose(printed, content.coefficients[estimates][1:], rtol=0.01)


@pytest.mark.parametrize(
    ("value", "sd", "text"),
    [
        (0.0, 1.0, "0"),
        (-0.0, 0.0, "0"),
        (np.nan, 1.0, ""),
        (-np.inf, np.inf, "-inf"),
        (0.91234, np.nan, "0.9123"),
        (0.000123456, 0.00002, "0.0001235"),
        (-1.23456e-9, 1e-9, "-1.23e-09"),
        (1000000000.314, 0.1, "1000000000.31"),
    ],
)
def test_estimates(value, sd, text):
    assert cells.estimate(value, sd, 13) == text


def test_selected_models_stand_side_by_side(make_content):
    content = make_content([f"x{i}" for i in range(41)])
    content.selected.loc["AIC", "exact"] = False
    summary = fit_summary(content)
    header, *body = summary.tables[2].data
    assert header[1:] == ["HPM", "Median", "AIC*", "BIC"]
    for j, terms in enumerate(content.selected["terms"], 1):
        members = [term for line in body if line[j] == "x" for term in line[0].split(", ")]
        assert sorted(members) == sorted(terms)
    assert row(summary.tables[2], "Posterior prob.:")[1:4] == ["0.2134", "0.1500", "1.23e-07"]
    assert len(summary.tables[2].as_text().splitlines()) < 16
    assert "not proven best" in summary.extra_txt
    assert "not proven best" not in fit_summary(make_content()).extra_txt
    assert_tidy(str(summary))


def test_a_family_or_a_panel_speaks_in_its_own_terms(make_content):
    errors = (
        "clustered by state (51 clusters) and year (23 clusters), chosen from the fixed effects"
    )
    content = make_content(long_facts={"Errors": errors}, rsquared_label="Pseudo R-squared")
    content.selected["deviance"] = 803.26
    content.coefficients.loc["Intercept", ["sd", "ci_lower", "ci_upper", "sign_prob"]] = np.nan
    summary = fit_summary(content)
    assert row(summary.tables[2], "Pseudo R-squared:")[1] == "0.731"
    assert row(summary.tables[2], "Deviance:")[1] == "803.3"
    assert [bool(cell) for cell in row(summary.tables[1], "Intercept")[3:]] == [True] + [False] * 4
    assert errors in " ".join(str(summary).split())
    assert_tidy(str(summary), 78)


def test_top_models_list_shared_terms_once(make_content):
    table = fit_summary(make_content([f"x{i}" for i in range(20)])).tables[-1]
    listed = [line[1] for line in table.data[1:4]]
    assert listed == ["Each has x0, x1, x2, x3 and:", "(no more)", "x19"]


def test_an_empty_model_and_unknown_probabilities(make_content):
    content = make_content()
    top = content.top.head(1).assign(terms=[()], size=0, prob=np.nan, log_bayes_factor=np.nan)
    text = str(fit_summary(dataclasses.replace(content, top=top)))
    assert "(none)" in text
    assert "nan" not in text


def test_terms_of_several_columns(make_content):
    columns = [(f"state[T.{i}]", "state", "always") for i in range(49)]
    columns += [(f"region[T.{level}]", "region", "candidate") for level in "bc"]
    summary = fit_summary(make_content(extra_columns=columns))
    table = summary.tables[1]
    assert "49 columns" in row(table, "state")[3]
    assert "state[" not in str(summary)
    assert [bool(cell) for cell in row(table, "region")[1:4]] == [True, True, False]
    assert [bool(cell) for cell in row(table, "  region[T.b]")[1:4]] == [False, False, True]
    assert_tidy(str(summary))


def test_treatment_effect(make_content):
    effect = pd.DataFrame(
        {"mean": [0.5, 0.6], "sd": 0.1, "ci_lower": 0.3, "ci_upper": 0.8}, ["BMA", "Full model"]
    )
    table = fit_summary(make_content(effect=effect)).tables[2]
    assert row(table, "Full model")[1:] == ["0.6000", "0.1000", "0.3000", "0.8000"]


def test_of_many_terms_only_the_most_probable_are_shown(make_content):
    content = make_content([f"x{i}" for i in range(2000)])
    summary = fit_summary(content)
    best = content.coefficients["inclusion_prob"].nlargest(30).index
    assert [line[0] for line in summary.tables[1].data[1:]] == ["Intercept", *best]
    assert "30 most probable of 2,000" in summary.extra_txt
    assert "summary_frame()" in summary.extra_txt
    assert len(str(summary).splitlines()) < 110


def test_long_names_widen_the_table_and_long_sentences_wrap(make_content):
    name = "np.log(household income after tax and transfers, per adult)"
    text = str(fit_summary(make_content([name, "b", "c"])))
    assert f"\n{name} " in text
    assert_tidy(text, 120)
    facts = {"Dep. Variable": name, "Rows": "9"}
    wordy = make_content(facts=facts, long_facts={"Prior": "word " * 40}, notes=("word " * 40,))
    assert_tidy(str(fit_summary(wordy)))


def test_awkward_names_stay_aligned(make_content):
    lines = fit_summary(make_content(AWKWARD)).tables[1].as_text().splitlines()
    assert len(set(map(cells.display_width, lines))) == 1


def test_names_stay_text_in_html(awkward):
    for summary in awkward:
        page = summary.as_html()
        tags = set(re.findall(r"<(\w+)", page))
        assert tags == {"div", "table", "caption", "tr", "th", "td", "p", "br"}
        assert all(name in html.unescape(page) for name in AWKWARD[:-1])


def test_names_stay_text_in_csv(awkward):
    for summary in awkward:
        found = {cell for line in csv.reader(io.StringIO(summary.as_csv())) for cell in line}
        assert {"C(g, Sum)", 'Q("a b")', "'=1+1", "'@home", "'-x"} <= found
        risky = [cell for cell in found if cell.startswith(("=", "+", "-", "@"))]
        assert all(re.fullmatch(r"-[\d.]+", cell) for cell in risky)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(awkward, make_content, tmp_path):
    alphabets = "".join(map(chr, [*range(0x20, 0x250), *range(0x391, 0x450), 0x20AC]))
    long = make_content([f"x_{i}" for i in range(70)], notes=(alphabets,))
    body = "\n".join(summary.as_latex() for summary in [*awkward, fit_summary(long)])
    assert "año" in body
    assert r"a\_b\textasciicircum{}2\textasciitilde{}\{c\}\textbackslash{}d" in body
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "a.tex").write_text(f"{preamble}\n{body}\n\\end{{document}}", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "a.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout[-1500:]
    assert r"Overfull \vbox" not in run.stdout


def test_wide_tables_split_and_lists_wrap():
    labels = [f"SpikeSlab(gamma={gamma}, rescaled=False)" for gamma in range(9)]
    probs = pd.DataFrame(0.12345, ["weight", "abdomen"], labels)
    terms = tuple(f"term {i}" for i in range(20))
    models = pd.DataFrame({"Median model": [terms] * 9, "Size": 20, "Entropy": np.nan}, labels)
    summary = table_summary("Priors", {"Rows": "251"}, [probs, models], ["A note."])
    assert_tidy(str(summary))
    *parts, last = summary.tables[1:]
    assert len(parts) > 1
    assert [label for part in parts for label in part.data[0][1:]] == labels
    assert row(parts[-1], "weight")[1] == "0.123"
    assert row(last, labels[0])[1:] == [", ".join(terms), "20", ""]
    assert all(term in last.as_text() for term in terms)


def test_a_title_needs_no_facts():
    text = str(table_summary("Title", {}, [pd.DataFrame({"a": [1.0]})]))
    assert text.split()[0] == "Title"
    assert "Notes" not in text


def test_summaries_leave_heavy_modules_unloaded():
    heavy = {"matplotlib", "scipy.stats", "statsmodels.api"}
    code = f"import sys, bayesvs.report.summary; sys.exit(bool({heavy} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_table_takes_the_formatting_keywords_of_statsmodels():
    table = table_summary("T", {}, [pd.DataFrame({"p": [0.5]}, ["=<a_b>"])]).tables[0]
    assert "=<a_b>|0.500" in table.as_text(colsep="|")
    assert "'=<a_b>;0.500" in table.as_csv(colsep=";")
    assert "&lt;a_b&gt;" in table.as_html(data_aligns="l")
    assert r"a\_b" in table.as_latex_tabular(data_aligns="l")
