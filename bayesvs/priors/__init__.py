"""Priors on the coefficients, and priors on the models."""

from bayesvs.priors.base import MarginalPrior, Prior
from bayesvs.priors.continuous import ContinuousSpikeSlab
from bayesvs.priors.flat import AIC, BIC, MitchellBeauchamp
from bayesvs.priors.g_mixtures import GMixture, HyperG, HyperGN, Intrinsic, Robust, ZellnerSiow
from bayesvs.priors.g_prior import EmpiricalBayes, GPrior
from bayesvs.priors.models import (
    Bernoulli,
    BetaBinomial,
    BySize,
    ModelPrior,
    ModelWeights,
    Parsimonious,
    Uniform,
)
from bayesvs.priors.spike_slab import SpikeSlab
from bayesvs.priors.ssvs import SSVS

__all__ = [
    "AIC",
    "BIC",
    "SSVS",
    "Bernoulli",
    "BetaBinomial",
    "BySize",
    "ContinuousSpikeSlab",
    "EmpiricalBayes",
    "GMixture",
    "GPrior",
    "HyperG",
    "HyperGN",
    "Intrinsic",
    "MarginalPrior",
    "MitchellBeauchamp",
    "ModelPrior",
    "ModelWeights",
    "Parsimonious",
    "Prior",
    "Robust",
    "SpikeSlab",
    "Uniform",
    "ZellnerSiow",
]
