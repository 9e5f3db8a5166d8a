"""
Can I show that my model treats similar people alike?
=====================================================

An :ref:`audit <glossary:audit>` can show that a model is unfair. A
:ref:`certificate <glossary:certificate>` can prove that the answer for one row does not
change. This example applies both to a plain network and to SenSeI, a network that is
trained to treat similar people alike.

The data describes arrests in Toronto, and both tools use held-out rows. People count as
similar under a :ref:`fair metric <glossary:fair metric>` that ignores race, sex and
their linear :ref:`proxies <glossary:proxy>`.
"""

import matplotlib.pyplot as plt
from sklearn.model_selection import train_test_split
from sklego.datasets import load_arrests

from sklearn_fairda import SenSeIClassifier
from sklearn_fairda.audit import audit_individual_fairness, certify_individual_fairness
from sklearn_fairda.distances import ProtectedAttributeMetric

X = load_arrests(as_frame=True)
y = X.pop("released")
X, X_test, y, y_test = train_test_split(X, y, random_state=0)

models = {
    name: SenSeIClassifier(
        fair_metric=ProtectedAttributeMetric(["colour", "sex"]),
        penalty_weight=weight,
        hidden_layer_sizes=(32, 32),
        class_weight="balanced",
        random_state=0,
    ).fit(X, y)
    for name, weight in {"plain": 0, "SenSeI": 1}.items()
}
metric = models["SenSeI"].fair_metric_

# %%
# The audit moves each row to one that is close under the fair metric, but on which the
# model has a higher loss. The *loss ratio* is the new loss divided by the old one. The
# audit rejects a model if the mean ratio is significantly above 1.25.
audits = {
    name: audit_individual_fairness(model, X_test, y_test, fair_metric=metric)
    for name, model in models.items()
}
for name, audit in audits.items():
    print(f"{name}: {audit}\n")
audits["plain"].worst_rows(2).round(2)

# %%
# For each row, a certificate tries to prove that none of the changes that you name can
# alter the answer. Here those are any race, any sex and up to two years of age.
changes = {"colour": "any", "sex": "any", "age": 2}
for name, model in models.items():
    print(f"{name}: {certify_individual_fairness(model, X_test, changes=changes)}\n")

# %%
# With the fair metric, a certificate covers the proxies too. It then holds for every
# move along the metric's :ref:`free directions <glossary:free direction>`, up to a
# length called the :ref:`reach <glossary:reach>`. Changing race or sex is such a move,
# of length √2, and changing both has a length of 2.
#
# The left panel shows the distribution of the audit's loss ratios, and a fair model's
# ratios stay near 1. In the right panel, a solid line is the share of rows that are
# certified. A dashed line is the share for which the search found no change that flips
# the answer. The rows between the two lines are undecided.
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.6), layout="constrained")
reaches = [1.5, 2, 2.5, 3]
for color, (name, model) in zip(("C0", "C1"), models.items(), strict=True):
    left.ecdf(audits[name].ratios, color=color, label=name)
    proofs = [
        certify_individual_fairness(model, X_test, fair_metric=metric, eps=0, reach=r)
        for r in reaches
    ]
    certified = [proof.certified.mean() for proof in proofs]
    unrefuted = [1 - proof.refuted.mean() for proof in proofs]
    right.plot(reaches, certified, color=color, label=f"{name}: certified")
    right.plot(reaches, unrefuted, "--", color=color, label=f"{name}: not flipped")
left.set(title="Audit", xlabel="Loss ratio", ylabel="Share of rows at or below")
right.axvline(2, color="0.5", linestyle=":", label="race and sex changed")
right.set(title="Certificates", xlabel="reach", ylabel="Share of rows")
left.legend()
right.legend(fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
plt.show()
