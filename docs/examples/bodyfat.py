"""Which body measurements predict body fat? An exact analysis of all 8,192 models."""

from bayesvs import BayesVarSel, datasets

model = BayesVarSel.from_formula("bodyfat ~ .", datasets.load_bodyfat())
print(model.fit().summary())
