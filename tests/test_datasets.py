import re

import numpy as np
import pytest

from bayesvs import datasets

ROWS = {"bodyfat": 251, "diabetes": 442, "fls": 72, "hald": 13, "uscrime": 47}
ROWS |= {"guns": 1173, "mroz": 753}


def load(name):
    return getattr(datasets, f"load_{name}")()


@pytest.mark.parametrize("name", ROWS)
def test_each_load_is_complete_numeric_and_fresh(name):
    data = load(name)
    assert len(data) == ROWS[name]
    numbers = data.drop(columns=["state", "law", "wage"], errors="ignore")
    assert all(dtype.kind in "if" for dtype in numbers.dtypes)
    assert np.isfinite(numbers.to_numpy(float)).all()
    data.iloc[0, 0] = -999
    assert load(name).iloc[0, 0] != -999


@pytest.mark.parametrize("name", ROWS)
def test_descriptions_cover_every_column_and_the_terms(name):
    columns, rest = datasets.describe(name).split("\nColumns\n")[1].split("\nSource\n")
    assert re.findall(r"^  (\S+)", columns, re.MULTILINE) == list(load(name))
    assert "Terms of use" in rest


def test_only_women_who_worked_have_a_wage():
    data = datasets.load_mroz()
    assert data["wage"].dtype == float
    assert data["wage"].notna().equals(data["inlf"] == 1)


def test_countries_label_the_growth_data():
    countries = datasets.load_fls().index
    assert countries.name == "country"
    assert countries.is_unique
    assert all(len(code) == 2 for code in countries)


def test_body_fat_omits_the_impossible_height_and_states_its_terms():
    assert datasets.load_bodyfat()["height"].min() > 60
    assert "non-commercial" in datasets.describe("bodyfat")


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(ValueError, match="Did you mean 'uscrime'"):
        datasets.describe("UScrime")
