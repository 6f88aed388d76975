"""Table 1 of Dey, Ishwaran and Rao: the body fat data under three hypervariances."""

import pandas as pd

from bayesvs import BayesVarSel, datasets, priors

model = BayesVarSel.from_formula("bodyfat ~ .", datasets.load_bodyfat())
comparison = model.compare_priors({g: priors.SpikeSlab(g, rescaled=False) for g in (1, 10, "n")})

fits = comparison.results
chosen = {"BIC": fits[1].bic_model, "AIC": fits[1].aic_model}
chosen |= {f"HPM {gamma}": fit.hpm for gamma, fit in fits.items()}
members = pd.DataFrame({label: dict.fromkeys(one.terms, "x") for label, one in chosen.items()})
table = members.reindex(model.terms).fillna(".").join(comparison.inclusion_probs.add_prefix("PIP "))
print(table.sort_values("PIP n", ascending=False).to_string(float_format="{:.3f}".format))
