"""Classic data sets for variable selection. `describe` gives each one's columns and source."""

from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path

import pandas as pd

from bayesvs.exceptions import did_you_mean, quoted

__all__ = [
    "describe",
    "load_bodyfat",
    "load_diabetes",
    "load_fls",
    "load_guns",
    "load_hald",
    "load_mroz",
    "load_uscrime",
]

_NAMES = ("bodyfat", "diabetes", "fls", "guns", "hald", "mroz", "uscrime")


def _folder() -> Traversable:
    try:
        return resources.files("bayesvs._data")
    except (ModuleNotFoundError, NotADirectoryError):
        # An editable install cannot import a mapped folder that has no __init__.py.
        return Path(__file__).resolve().parents[1] / "datasets"


def _load(name: str, index: str | None = None) -> pd.DataFrame:
    with (_folder() / f"{name}.csv").open("rb") as file:
        # Only an empty cell is missing: "NA" could be a country's code.
        return pd.read_csv(file, index_col=index, keep_default_na=False, na_values="")


def describe(name: str) -> str:
    """Describe a data set: its columns, its source and its terms of use.

    Parameters
    ----------
    name : {"bodyfat", "diabetes", "fls", "guns", "hald", "mroz", "uscrime"}

    Returns
    -------
    str

    Examples
    --------
    >>> from bayesvs import datasets
    >>> print(datasets.describe("hald"))
    Hald's cement data
    ...
    """
    if not isinstance(name, str) or name not in _NAMES:
        raise ValueError(
            f"name must be one of {quoted(_NAMES)}, not {name!r}.{did_you_mean(name, _NAMES)}"
        )
    return (_folder() / f"{name}.txt").read_text(encoding="utf-8")


def load_bodyfat() -> pd.DataFrame:
    """Body fat and 13 simple measurements of 251 men.

    The response is ``bodyfat``, in percent. The data are free for non-commercial use.

    Returns
    -------
    DataFrame
        A fresh copy. ``describe("bodyfat")`` explains the columns.

    Examples
    --------
    >>> from bayesvs import datasets
    >>> datasets.load_bodyfat().shape
    (251, 14)
    """
    return _load("bodyfat")


def load_diabetes() -> pd.DataFrame:
    """The progress of diabetes in 442 patients, with ten baseline measurements.

    The response is ``y``. The predictors are in their original units.

    Returns
    -------
    DataFrame
        A fresh copy. ``describe("diabetes")`` explains the columns.

    Examples
    --------
    >>> from bayesvs import datasets
    >>> datasets.load_diabetes().shape
    (442, 11)
    """
    return _load("diabetes")


def load_fls() -> pd.DataFrame:
    """Growth in 72 countries, with the 41 determinants of Fernandez, Ley and Steel.

    The response is ``y``. The index is ``country``, so ``y ~ .`` takes all the determinants.

    Returns
    -------
    DataFrame
        A fresh copy. ``describe("fls")`` explains the columns.

    Examples
    --------
    >>> from bayesvs import datasets
    >>> datasets.load_fls().shape
    (72, 42)
    """
    return _load("fls", index="country")


def load_guns() -> pd.DataFrame:
    """Crime and concealed-carry laws in the US states and DC, for each year from 1977 to 1999.

    A balanced panel by ``state`` and ``year``. The policy is ``law``, "yes" or "no".

    Returns
    -------
    DataFrame
        A fresh copy. ``describe("guns")`` explains the columns.

    Examples
    --------
    >>> from bayesvs import datasets
    >>> datasets.load_guns().shape
    (1173, 13)
    """
    return _load("guns")


def load_hald() -> pd.DataFrame:
    """The heat given off by 13 cements, and their four ingredients.

    The response is ``y``. The predictors are nearly collinear.

    Returns
    -------
    DataFrame
        A fresh copy. ``describe("hald")`` explains the columns.

    Examples
    --------
    >>> from bayesvs import datasets
    >>> datasets.load_hald().shape
    (13, 5)
    """
    return _load("hald")


def load_mroz() -> pd.DataFrame:
    """Whether 753 married women worked in 1975, and what those who did earned.

    The responses are ``inlf``, 0 or 1, and ``wage``, which is missing where ``inlf`` is 0.

    Returns
    -------
    DataFrame
        A fresh copy. ``describe("mroz")`` explains the columns.

    Examples
    --------
    >>> from bayesvs import datasets
    >>> datasets.load_mroz().shape
    (753, 15)
    """
    return _load("mroz")


def load_uscrime() -> pd.DataFrame:
    """Crime rates in 47 US states in 1960, with 15 predictors.

    The response is ``y``. Values are raw; the usual analysis takes logs of all but ``So``.

    Returns
    -------
    DataFrame
        A fresh copy. ``describe("uscrime")`` explains the columns.

    Examples
    --------
    >>> from bayesvs import datasets
    >>> datasets.load_uscrime().shape
    (47, 16)
    """
    return _load("uscrime")
