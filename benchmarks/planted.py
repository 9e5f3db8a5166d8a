"""Made-up tables with planted proxies, whose rows have true twins."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

Columns = dict[str, np.ndarray]
Rng = np.random.Generator


def xor(sex: np.ndarray, rng: Rng) -> Columns:
    """Two bits, each independent of sex, that give it away together."""
    a = rng.integers(2, size=len(sex))
    return {"a": a, "b": a ^ sex}


def difference(sex: np.ndarray, rng: Rng) -> Columns:
    """A pay gap that shows only beside the grade."""
    grade = rng.normal(0, 10, len(sex))
    return {"grade": grade, "pay": grade + 2 * sex + rng.normal(0, 0.5, len(sex))}


def zip_codes(sex: np.ndarray, rng: Rng) -> Columns:
    """200 integers in no telling order, each of one sex."""
    codes = np.random.default_rng(0).permutation(200).reshape(2, 100)
    return {"zip": 10_000 + codes[sex, rng.integers(100, size=len(sex))]}


def many_weak(sex: np.ndarray, rng: Rng) -> Columns:
    """40 columns, each 0.25 standard deviations apart."""
    return {f"weak_{j}": rng.normal(0.25 * sex) for j in range(40)}


def role(sex: np.ndarray, rng: Rng) -> Columns:
    """Wife or husband, homemaker or veteran (95% one sex), or single."""
    kind = rng.integers(3, size=len(sex))
    crosses = (kind == 1) & (rng.random(len(sex)) < 0.05)
    names = np.array([["wife", "husband"], ["homemaker", "veteran"], ["single"] * 2])
    return {"role": names[kind, sex ^ crosses]}


def height(sex: np.ndarray, rng: Rng) -> Columns:
    """Height and weight, each strong on its own."""
    centimetres = rng.normal(164 + 14 * sex, 6.5)
    kilograms = rng.normal(0.6 * centimetres - 36 + 8 * sex, 7)
    return {"height": centimetres, "weight": kilograms}


def three_way(sex: np.ndarray, rng: Rng) -> Columns:
    """Three bits, of which no two tell anything."""
    a, b = rng.integers(2, size=(2, len(sex)))
    return {"a": a, "b": b, "c": a ^ b ^ sex}


def missingness(sex: np.ndarray, rng: Rng) -> Columns:
    """A number and a string whose values tell nothing, but which women often lack."""
    lacks = rng.random((2, len(sex))) < 0.7 - 0.5 * sex
    unit = rng.choice(np.array(["army", "navy", "air"], dtype=object), len(sex))
    return {
        "service": np.where(lacks[0], np.nan, rng.normal(size=len(sex))),
        "unit": np.where(lacks[1], None, unit),
    }


def spread(sex: np.ndarray, rng: Rng) -> Columns:
    """Five columns with equal means, which vary three times as much among men."""
    return {f"spread_{j}": rng.normal(0, 1 + 2 * sex) for j in range(5)}


def product(sex: np.ndarray, rng: Rng) -> Columns:
    """Two normal columns, whose product has the sign of the sex."""
    a, b = rng.normal(size=(2, len(sex)))
    return {"a": a, "b": np.abs(b) * np.sign(a) * (2 * sex - 1)}


def ratio(sex: np.ndarray, rng: Rng) -> Columns:
    """Spending, which is a share of a widely varying income that depends on sex."""
    income = rng.lognormal(10, 1, len(sex))
    return {"income": income, "spent": income * rng.normal(0.3 + 0.2 * sex, 0.04)}


def towns(sex: np.ndarray, rng: Rng) -> Columns:
    """60 names, in each of which 75% are of one sex."""
    home = sex ^ (rng.random(len(sex)) < 0.25)
    return {
        "town": np.char.add(
            "t", (2 * rng.integers(30, size=len(sex)) + home).astype(str)
        )
    }


def years(age: np.ndarray, rng: Rng) -> Columns:
    """One strong and three weak clues to an age."""
    clues = {f"clue_{j}": rng.normal(age, 25) for j in range(3)}
    return {"graduated": np.round(2004 - age + rng.normal(0, 3, len(age))), **clues}


def district(race: np.ndarray, rng: Rng) -> Columns:
    """Nine districts, three for each group, in which 60% of it live."""
    home = np.where(rng.random(len(race)) < 0.4, rng.integers(3, size=len(race)), race)
    return {
        "district": np.array(list("ahcdbfgei"))[
            3 * home + rng.integers(3, size=len(race))
        ]
    }


# For each kind of table, the protected attributes and the proxies of each.
TWINS: dict[str, dict[str, Callable[[np.ndarray, Rng], Columns]]] = {
    "xor": {"sex": xor},
    "difference": {"sex": difference},
    "zip codes": {"sex": zip_codes},
    "40 weak": {"sex": many_weak},
    "role": {"sex": role},
    "height": {"sex": height},
    "three-way": {"sex": three_way},
    "missingness": {"sex": missingness},
    "spread": {"sex": spread},
    "product": {"sex": product},
    "ratio": {"sex": ratio},
    "towns": {"sex": towns},
    "three groups": {"race": district},
    "age": {"age": years},
    "two attributes": {"sex": xor, "race": district},
}


@dataclass(frozen=True)
class Planted:
    """People and their twins, who have the same skill and luck in another group.

    ``response`` is ``fair_response`` plus the groups' effects. Its sign is the label.
    """

    X: pd.DataFrame
    twins: pd.DataFrame
    protected: list[str]
    response: np.ndarray
    fair_response: np.ndarray

    @property
    def y(self) -> np.ndarray:
        """The biased labels, to train on."""
        return (self.response > 0).astype(int)

    @property
    def fair_y(self) -> np.ndarray:
        """The labels without the groups' effects."""
        return (self.fair_response > 0).astype(int)

    def judge(self, model: Any) -> tuple[float, float]:
        """A classifier's consistency with the twins, and its accuracy on ``fair_y``."""
        decisions = model.predict(self.X)
        agree = decisions == model.predict(self.twins)
        return float(agree.mean()), float(np.mean(decisions == self.fair_y))


def _attribute(name: str, n_rows: int, rng: Rng) -> tuple[np.ndarray, ...]:
    """Its values for the people and for their twins, and its effect, from -1 to 1."""
    if name == "age":
        age = rng.integers(20, 70, n_rows)
        return age, 20 + (age + 5) % 50, (44.5 - age) / 24.5
    n_groups = 2 if name == "sex" else 3
    group = rng.integers(n_groups, size=n_rows)
    return group, (group + 1) % n_groups, 2 * group / (n_groups - 1) - 1


def planted_table(
    kind: str,
    n_rows: int = 4000,
    seed: Any = 0,
    *,
    bias: float = 1.0,
    merit: float = 0.0,
    varies: float = 0.0,
) -> Planted:
    """A table of this ``kind`` of ``TWINS``, with a standard normal column ``skill``.

    The response is ``skill + bias · 2 (sex - ½)`` plus noise of standard deviation 0.5.
    The sexes' mean skills are ``merit`` apart, which gives a legitimate gap. With
    ``varies``, the bias is that share larger in rows that are ``senior``, and smaller
    in the others.
    """
    rng = np.random.default_rng(seed)
    skill, noise = rng.normal(size=n_rows), rng.normal(0, 0.5, n_rows)
    effects = np.zeros(n_rows)
    tables: list[Columns] = [{}, {}]
    if varies:
        senior = rng.integers(2, size=n_rows)
        tables = [{"senior": senior}, {"senior": senior}]
        bias = bias * (1 + varies * (2 * senior - 1))
    for name, proxies in TWINS[kind].items():
        *groups, effect = _attribute(name, n_rows, rng)
        skill += merit / 2 * effect
        effects += bias * effect
        luck = rng.integers(2**31)  # a twin's columns come from the same draws
        for table, group in zip(tables, groups, strict=True):
            table |= {name: group, **proxies(group, np.random.default_rng(luck))}
    X, twins = (pd.DataFrame({"skill": skill, **table}) for table in tables)
    return Planted(X, twins, list(TWINS[kind]), skill + noise + effects, skill + noise)


def dose_table(n_rows: int = 4000, seed: int = 0) -> tuple[pd.DataFrame, np.ndarray]:
    """``dose`` is 0.8 deviations apart between the sexes, and decides with ``drug``."""
    rng = np.random.default_rng(seed)
    sex, drug = rng.integers(2, size=n_rows), rng.normal(size=n_rows)
    dose = rng.normal(0.8 * (sex - 0.5))
    X = pd.DataFrame({"sex": sex, "dose": dose, "drug": drug})
    return X, (dose * drug > 0).astype(int)
