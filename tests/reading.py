"""The readers of formulas and arrays, called with the model's keyword arguments."""

from dataclasses import fields

from bayesvs.data import from_arrays, from_formula
from bayesvs.data.roles import Roles


def _roles(options):
    return Roles(**{f.name: options.pop(f.name) for f in fields(Roles) if f.name in options})


def read_formula(formula, data, **options):
    return from_formula.read_formula(formula, data, _roles(options), **options)


def read_arrays(endog, exog, **options):
    return from_arrays.read_arrays(endog, exog, _roles(options), **options)
