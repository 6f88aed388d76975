"""Figures 1 and 2 of Dey, Ishwaran and Rao: how strong a variable must be to get selected."""

import matplotlib.pyplot as plt
import pandas as pd

from bayesvs import theory

figure, (left, right) = plt.subplots(1, 2, figsize=(12, 4.4), layout="constrained")
theory.plot_threshold(ax=left)
theory.plot_threshold(n=50, ax=right)
figure.savefig("thresholds.png")

gammas = pd.Index([0.1, 1, 10, 50], name="gamma")
thresholds = {
    "rescaled": theory.selection_threshold(gammas, w=0.5),
    "nonscaled, n = 50": theory.selection_threshold(gammas, w=0.5, n=50),
}
print(pd.DataFrame(thresholds, gammas).T.round(2))
