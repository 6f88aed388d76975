"""Journal tables: their figures, their rows of facts, and every format."""

import csv
import html
import io
import shutil
import subprocess

import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

from bayesvs import BayesVarSel, FormulaError, datasets, priors
from bayesvs.results.journal import summary_col

MROZ = datasets.load_mroz().dropna()
MROZ = MROZ.assign(area=(["north", "south", "west"] * 150)[: len(MROZ)])


@pytest.fixture(scope="module")
def fit():
    formula = "log(wage) ~ exper + I(exper^2) + area + city*age"
    return BayesVarSel.from_formula(formula, MROZ, treatment="educ").fit()


def test_each_kind_of_result_shows_its_own_figures(fit):
    ols = sm.OLS(MROZ["wage"], sm.add_constant(MROZ[["educ"]])).fit(cov_type="HC1")
    frame = summary_col({"BMA": fit, "HPM": fit.hpm, "OLS": ols}, digits=4).frame
    for name, result in {"BMA": fit, "HPM": fit.hpm, "OLS": ols}.items():
        expected = [f"{figures['educ']:.4f}" for figures in (result.params, result.bse)]
        assert frame.loc["educ", name].tolist() == expected
    assert frame.loc["area[T.west]"].loc["PIP"].tolist() == [
        f"{fit.inclusion_probs['area']:.4f}", "", ""
    ]  # fmt: skip
    assert frame.loc["Intercept", "OLS"]["mean"] == f"{ols.params['const']:.4f}"
    assert frame.loc["Errors"].iloc[0].tolist() == ["Independent", "Independent", "HC1"]
    assert frame.loc["Observations"].iloc[0].tolist() == ["428"] * 3
    assert frame.index[1] == ("educ", "mean")


def test_labels_reach_levels_and_interactions_and_keep_picks_rows(fit):
    labels = {"area": "Area", "city": "City", "age": "Age", "log(wage)": "Wage", "unused": "?"}
    frame = summary_col(fit, labels=labels, keep="city:age + area").frame
    shown = [name for name, statistic in frame.index if statistic == "mean"]
    assert shown == ["City \N{MULTIPLICATION SIGN} Age", "Area: south", "Area: west"]
    assert frame.iloc[0, 0] == "Wage"


def test_tiny_units_keep_their_digits():
    ols = smf.ols("wage ~ I(educ * 1e6)", MROZ).fit()
    assert f"{ols.params.iloc[1]:.2e}" in str(summary_col([ols]))


def test_fixed_effects_share_a_row_however_they_were_given():
    guns = datasets.load_guns().query("year < 1981")
    fit = BayesVarSel.from_formula("violent ~ income + male | state", guns).fit()
    dummies = smf.ols("violent ~ income + C(state)", guns).fit()
    results = [fit, fit.submodel("income").refit(), dummies, smf.ols("violent ~ male", guns).fit()]
    facts = summary_col(results, labels={"state": "State"}).frame.xs("", level="statistic")
    assert facts.loc["Fixed effects: State"].tolist() == ["Yes", "Yes", "Yes", "No"]
    assert facts.loc["Errors"].tolist() == ["Clustered by State"] * 2 + ["Independent"] * 2
    assert facts.loc["Clusters"].tolist() == ["51", "51", "", ""]
    assert "[T." not in str(summary_col(results))


def test_fixed_effects_of_few_levels_count_too():
    def ours(terms, **roles):
        return BayesVarSel.from_formula(f"wage ~ educ {terms}", MROZ, **roles).fit()

    dummies, doubtful = ours("", always="C(area)"), ours("+ area")
    results = [ours("| area"), dummies, dummies.get_margeff(variables="educ"), doubtful]
    results += [doubtful.submodel("educ"), smf.ols("wage ~ 0 + C(area) + educ", MROZ).fit()]
    row = summary_col(results, keep="educ").frame.loc["Fixed effects: area", ""]
    assert row.tolist() == ["Yes", "Yes", "Yes", "Candidate", "No", "Yes"]


def test_results_of_linearmodels():
    linearmodels, guns = pytest.importorskip("linearmodels"), datasets.load_guns()
    panel = linearmodels.PanelOLS.from_formula(
        "violent ~ income + EntityEffects", guns.set_index(["state", "year"])
    ).fit(cov_type="clustered", cluster_entity=True)
    iv = linearmodels.IV2SLS.from_formula("wage ~ 1 + [educ ~ motheduc]", MROZ).fit()
    frame = summary_col([panel, iv]).frame
    assert frame.loc["educ"].loc["sd", "(2)"] == f"{iv.std_errors['educ']:.3f}"
    assert frame.loc["Fixed effects: state"].iloc[0].tolist() == ["Yes", "No"]
    assert frame.loc["Errors"].iloc[0].tolist() == ["Clustered", "Robust"]


def test_names_and_labels_stay_text(fit):
    names, labels = ["=1+1", "<b>A</b>"], {"educ": '@x, "y" & z_1', "exper": "two\nlines"}
    table = summary_col([fit, fit.hpm], names, labels)
    assert all(text in str(table) for text in [*names, labels["educ"], r"two\nlines"])
    assert "<b>" not in table.as_html()
    assert labels["educ"] in html.unescape(table.as_html())
    rows = list(csv.reader(io.StringIO(table.as_csv())))
    assert rows[0][2:] == ["'=1+1", "<b>A</b>"]
    assert rows[3][:3] == ["'" + labels["educ"], "sd", f"{fit.bse['educ']:.3f}"]
    assert r"\& z\_1" in table.as_latex()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_four_columns_and_summaries_fit_an_article(fit, tmp_path):
    model = BayesVarSel.from_formula("bodyfat ~ .", datasets.load_bodyfat())
    fits = [model.fit(priors.HyperG(), priors.BetaBinomial()), model.fit(priors.ZellnerSiow())] * 2
    labels = {"wrist": "Wrist circumference, distal to the styloid processes (cm)"}
    signs = (
        "\u2265\u2264\xb1\u2212\u2019\u201c\u201d\xb7\u2026\u2192\u2082\u2030\xaa\xba\xa2\xa5\xbd"
    )
    assert "U+" not in summary_col(fits[0], labels={"age": signs}).as_latex()
    labels["age"] = " ".join(signs)
    one_page = summary_col(fits, ["Highest posterior model"] * 4, labels).as_latex("5% & $1", "t:a")
    two_pages = summary_col([*fits[:2], fit, fit.hpm.refit()]).as_latex(label="t:b")
    assert (one_page.count("{table}["), two_pages.count("{table}[")) == (1, 2)
    name = "household_income_after_taxes_and_transfers"
    wide = BayesVarSel.from_formula(
        f"hushrs ~ C(area) * {name}", MROZ.assign(**{name: MROZ["age"]})
    )
    body = [one_page, two_pages, fit.summary().as_latex(), wide.fit().summary().as_latex()]
    lines = [r"\documentclass{article}\usepackage{booktabs}\begin{document}", *body]
    (tmp_path / "a.tex").write_text("\n".join([*lines, r"\end{document}"]), encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "a.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout[-1500:]
    assert "Overfull" not in run.stdout
    assert "too large" not in run.stdout


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda fit: summary_col([]), ValueError, "at least one"),
        (lambda fit: summary_col([fit.model]), TypeError, r"fit\(\)"),
        (lambda fit: summary_col([fit], ["a", "b"]), ValueError, "2 names for 1"),
        (lambda fit: summary_col([fit], labels=["a"]), TypeError, "labels"),
        (lambda fit: summary_col([fit], digits=-1), ValueError, "digits"),
        (lambda fit: summary_col([fit], keep=["edcu"]), FormulaError, "educ"),
        (lambda fit: summary_col([fit]).as_latex(label="a}b"), ValueError, "label"),
        (lambda fit: summary_col([fit], stars=True), TypeError, "no p-values"),
        (lambda fit: summary_col([fit], float_format="%.2f"), TypeError, "digits="),
        (lambda fit: fit.summary(xname=["a"]), TypeError, "labels="),
        (lambda fit: fit.conf_int(cols=[0]), TypeError, r"\.loc"),
        (lambda fit: fit.model.cross_validate(cv=3), TypeError, "folds="),
    ],
)
def test_bad_arguments_are_named(fit, call, error, words):
    with pytest.raises(error, match=words):
        call(fit)


def test_marginal_effects_stand_beside_their_fit(fit):
    margins = [fit.get_margeff(), fit.get_margeff(at={"age": 40})]
    frame = summary_col([fit, *margins], digits=4).frame
    assert frame.loc["exper", "mean"].tolist()[1] == f"{margins[0].margeff['exper']:.4f}"
    assert frame.loc["city", "sd"].tolist()[2] == f"{margins[1].margeff_se['city']:.4f}"
    assert frame.loc["At", ""].tolist() == ["", "overall", "age = 40"]


def test_a_classical_logit_is_named_and_has_its_fit():
    logit = smf.logit("city ~ educ", MROZ).fit(disp=0)
    facts = summary_col(logit).frame.xs("", level="statistic")["(1)"]
    assert (facts["Model"], facts["Estimator"]) == ("Logit", "ML")
    assert facts["Pseudo R-squared"] == f"{logit.prsquared:.3f}"


def test_orthogonalized_columns_show_their_own_probabilities():
    fit = BayesVarSel.from_formula("wage ~ educ + area", MROZ, orthogonalize="symmetric").fit()
    shown = summary_col(fit).frame["(1)"].xs("PIP", level="statistic")
    assert shown.to_dict() == fit.inclusion_probs.map("{:.3f}".format).to_dict()


def test_a_candidate_named_const_is_no_intercept():
    fit = BayesVarSel.from_formula("wage ~ const + age", MROZ.assign(const=MROZ.educ)).fit()
    frame = summary_col([fit, fit.hpm, fit.hpm.refit()]).frame
    assert frame.loc["const"].loc["mean"].tolist() == [
        f"{result.params['const']:.3f}" for result in (fit, fit.hpm, fit.hpm.refit())
    ]
