"""People whose true group is known to the test, and only in part to the model."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit

FORMS = ["proba", "some", "both"]


@dataclass(frozen=True)
class People:
    X: pd.DataFrame
    y: np.ndarray
    sex: np.ndarray
    proba: pd.DataFrame

    def told(self, form):
        """The probabilities, the groups of a fifth of the rows, or both."""
        some = np.where(np.arange(len(self.y)) % 5, None, self.sex)
        given = {"sensitive_features": some, "sensitive_proba": self.proba}
        given.pop(
            {"proba": "sensitive_features", "some": "sensitive_proba"}.get(form), 0
        )
        return given

    def ratio(self, selected):
        low, high = sorted(selected[self.sex == each].mean() for each in "fm")
        return low / high


def people(n_rows, seed):
    """The labels favour men, whom a hobby gives away."""
    rng = np.random.default_rng(seed)
    man = rng.random(n_rows) < 0.6
    skill, hobby, noise, clue = rng.normal(size=(4, n_rows))
    X = pd.DataFrame({"skill": skill, "hobby": hobby + 1.3 * man - 0.8, "noise": noise})
    y = rng.random(n_rows) < expit(2 * skill + 0.5 * X["hobby"] + 1.5 * man - 1)
    p = expit(1.5 * (clue + 1.5 * man - 0.75) + logit(0.6))
    proba = pd.DataFrame({"m": p, "f": 1 - p})
    return People(X, np.asarray(y, int), np.where(man, "m", "f"), proba)
