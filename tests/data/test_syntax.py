"""Properties of the formula language, on generated formulas."""

import warnings

import numpy as np
import pandas as pd
import patsy
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import read_formula

from bayesvs import DataError, DataWarning, FormulaError

rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "y": rng.normal(size=48),
        "a": rng.normal(size=48),
        "x": rng.uniform(1, 2, 48),
        "k": np.arange(48) // 16,
        "g": list("pqr") * 16,
        "h": list("uv") * 24,
        "M.F": rng.normal(size=48),
    }
)
ATOMS = "a x k g h y M.F `M.F` . 0 1 2 0.5 1e308 'p' TRUE NA typo np Sum [1,2] x.mean()".split()  # noqa: SIM905
OPERATORS = "+ - * / : ^ ** %in% %% & | > == , = @ $ in if else for".split()  # noqa: SIM905
FUNCTIONS = (  # noqa: SIM905
    "I C Q c log poly bs ns cr scale center factor relevel cut ifelse mean is.na as.numeric "
    "np.log np.cumsum x.clip g.map offset round Treatment cbind seq paste ordered max x.apply"
).split()
SHAPES = ("{}[{}]", "{}[, {}]", "{}[:{}]", "[{} for a in {}]", "(lambda x: {})({})", "lag({}, {})")

expressions = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from(OPERATORS), inner).map(" ".join),
        st.builds("{}({})".format, st.sampled_from([*FUNCTIONS, "", "-", "!"]), inner),
        st.builds(str.format, st.sampled_from(SHAPES), inner, inner),
        st.builds("{}({}, {})".format, st.sampled_from(FUNCTIONS), inner, inner),
    ),
    max_leaves=5,
)
jumbles = st.lists(st.sampled_from([*ATOMS, *OPERATORS, *FUNCTIONS, *"()[]{}~`'\" "])).map("".join)
strings = st.one_of(
    st.text(),
    st.one_of(st.text(), jumbles, expressions).map("y ~ {}".format),
    expressions.map("y ~ a + I({})".format),
    expressions.map("{} ~ a".format),
)


@settings(derandomize=True, deadline=None, max_examples=600, database=None)
@given(strings)
def test_any_string_gives_a_design_or_our_error(formula):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        try:
            variables = read_formula(formula, DATA)
        except (FormulaError, DataError):
            return
        again = variables.encoder.rows(DATA)[0][variables.index]
    assert variables.exog.shape == (len(variables.endog), len(variables.column_names))
    assert np.isfinite(variables.exog).all()
    assert np.isfinite(variables.endog).all()
    np.testing.assert_allclose(again, variables.exog, atol=1e-9)


VARIABLES = [
    *("a", "x", "g", "h", "C(k)", "C(g, Sum)", "C(k, Helmert)", "C(g, Treatment('q'))"),
    *("np.log(x)", "I(a ** 2)", "I(a > 0)", "center(x)", "bs(x, df=4)", "Q('M.F')"),
]


@st.composite
def patsy_right_sides(draw):
    variables = draw(st.lists(st.sampled_from(VARIABLES), min_size=1, max_size=4, unique=True))
    text = variables[0]
    for variable in variables[1:]:
        shape = draw(st.sampled_from(["{} {} {}", "({}) {} {}", "{2} {1} ({0})"]))
        text = shape.format(text, draw(st.sampled_from("+*:/")), variable)
    if len(variables) > 2 and draw(st.booleans()):
        text = f"({' + '.join(variables)})**2 - {variables[1]}"
    return text + draw(st.sampled_from(["", " - 1", " + 0"]))


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(patsy_right_sides())
def test_what_patsy_reads_rightly_keeps_its_meaning(right_side):
    variables = read_formula(f"y ~ {right_side}", DATA)
    expected = patsy.dmatrix(right_side, DATA, return_type="dataframe")
    terms = [term.name for term in variables.flat_terms + variables.terms]
    assert sorted(terms) == sorted(expected.design_info.term_names)
    for term in variables.terms:
        columns = expected.iloc[:, expected.design_info.term_name_slices[term.name]]
        assert [variables.column_names[i] for i in term.columns] == list(columns)
        np.testing.assert_allclose(variables.exog[:, term.columns], columns, atol=1e-12)
