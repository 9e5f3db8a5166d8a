"""How the target's rows lie among the source's, and what would bring them nearer."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.optimize import nnls
from scipy.stats import iqr, norm
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors

from .._data.rows import Matrix, stack_rows
from .overlap import compare_samples, principal_scores
from .shares import distance

_MOST_FEATURES = 1024
_COMPONENTS = 100
OTHER_UNIT = 5.0  # a change of spread that only another unit explains


@dataclass(eq=False)
class Movement:
    """Evidence on the kind of a shift, from scaled features and the source's classes.

    Rows that are only sampled differently already lie among the source's rows, and
    shifting them to the source's mean takes them further away. Rows that are measured
    differently lie apart, and that shift brings them closer.
    """

    source: Matrix
    target: Matrix
    codes: np.ndarray
    n_classes: int

    def __post_init__(self) -> None:
        rows = stack_rows([self.source, self.target])
        if sparse.issparse(rows) or rows.shape[1] > _MOST_FEATURES:
            rows = principal_scores(rows, _COMPONENTS)
        rows = rows - rows[: len(self.codes)].mean(axis=0)
        self.source, self.target = np.split(rows, [len(self.codes)])
        # A column in another unit is measured in the source's, or it would swamp all.
        units = _units(self.source, self.target)
        rows[:, units != 1] /= self.source[:, units != 1].std(axis=0)
        members = np.eye(self.n_classes)[self.codes]
        self.means = members.T @ self.source / np.maximum(members.sum(0), 1)[:, None]
        self.move = self.target.mean(axis=0)
        self._deviations = (self.target - self.move) * units
        self._search = NearestNeighbors(n_neighbors=1, algorithm="brute")
        self._search.fit(self.source.astype(np.float32))

    def _gaps(self, rows: np.ndarray) -> np.ndarray:
        """Each row's distance to the nearest source row."""
        return self._search.kneighbors(rows.astype(np.float32))[0].ravel()

    @cached_property
    def _as_given(self) -> np.ndarray:
        return self._gaps(self.target)

    @cached_property
    def _centred(self) -> np.ndarray:
        return self._gaps(self._deviations)

    @cached_property
    def _usual(self) -> float:
        """The mean distance of a source row to the nearest other one."""
        return max(float(self._search.kneighbors()[0].mean()), 1e-6)

    @property
    def remoteness(self) -> float:
        """How many times further from the source the target's rows are than its own."""
        return float(self._as_given.mean() / self._usual)

    @cached_property
    def nearer(self) -> float:
        """The share of target rows that matching the means brings nearer."""
        return float(np.mean(self._centred < self._as_given))

    @cached_property
    def _matched(self) -> np.ndarray:
        """The target with the source's means and scales."""
        own, other = self.source.std(axis=0), self.target.std(axis=0)
        factors = np.divide(own, other, np.ones_like(own), where=own * other > 1e-12)
        return (self.target - self.move) * factors

    @cached_property
    def is_restored(self) -> bool:
        """Whether matching means and scales puts outlying rows among the source's."""
        gaps = self._gaps(self._matched)
        usual = self._usual
        before, after = self._as_given.mean() - usual, gaps.mean() - usual
        return bool(
            before > 0.1 * usual
            and after < max(min(0.15 * usual, before / 3), 0.05 * before)
            and np.mean(gaps < self._as_given) >= 0.6
        )

    @cached_property
    def has_shape(self) -> bool:
        """Whether the source is other than Gaussian, in a column or along the classes.

        A Gaussian that is moved is also a Gaussian that is reweighted, so that its
        match with the target would be no evidence.
        """
        along = self.source @ _parting(self.source, self.codes)
        rows = np.column_stack([along, self.source[:, self.source.std(axis=0) > 1e-9]])
        rows = rows / np.maximum(rows.std(axis=0), 1e-12)
        # Winsorised moments: plain ones have tails far heavier than their normal limit.
        skew = np.mean(rows * np.abs(rows).clip(max=2) ** 2, axis=0)
        lean = np.abs(skew) / 1.5
        flatness = np.abs(np.abs(rows).mean(axis=0) - np.sqrt(2 / np.pi)) / 0.2125
        z = np.sqrt(len(rows)) * np.maximum(lean, flatness)
        return bool(z[0] > 3 or z.max() > norm.isf(0.001 / len(z)))

    def unexplained(self, shares: np.ndarray) -> tuple[float, float]:
        """The squared change in the means that these class ``shares`` do not explain.

        It is given in standard errors, and as a fraction of the whole change.
        """
        within = self.source - self.means[self.codes]
        noise = sum(x.var(axis=0).sum() / len(x) for x in (within, self.target))
        # Correlated columns have fewer degrees of freedom than their number.
        covariance = within.T @ within
        spread = np.sqrt(2 * np.square(covariance).sum()) / (covariance.trace() or 1)
        left = np.square(self.move - shares @ self.means).sum() - noise
        whole = self.move @ self.move - noise
        return left / max(spread * noise, 1e-12), left / max(whole, 1e-12)

    @cached_property
    def _slack(self) -> np.ndarray:
        """The squared move of each column that is noise, or too small to matter."""
        own, other = (x.var(axis=0) / len(x) for x in (self.source, self.target))
        return 0.01 + 4 * (own + other)

    @cached_property
    def column_shares(self) -> np.ndarray:
        """The class shares that best explain the means of all but a few columns."""
        left = self.move
        for _ in range(15):  # Cauchy's loss, by reweighted least squares
            weights = 1 / np.sqrt(left**2 + self._slack)
            design = np.vstack([(self.means * weights).T, np.full(self.n_classes, 1e4)])
            shares = nnls(design, np.r_[self.move * weights, 1e4], maxiter=10_000)[0]
            left = self.move - shares @ self.means
        return shares / shares.sum()

    @property
    def columns_favour_shares(self) -> bool:
        """Whether ``column_shares`` explain more columns than they contradict."""
        left = self.move - self.column_shares @ self.means
        after, before = (np.log1p(v**2 / self._slack).sum() for v in (left, self.move))
        return after < 0.85 * before

    @property
    def columns_mimic_shares(self) -> bool:
        """Whether the columns that moved on their own push the scores as the shares do.

        The model has then seen that part of the change, and EM would count it again.
        """
        coef = LogisticRegression(max_iter=1000).fit(self.source, self.codes).coef_
        explained = coef @ (self.column_shares @ self.means)
        left = coef @ self.move - explained
        return left @ explained > 0.25 * explained @ explained

    @cached_property
    def shares_moved_too(self) -> bool:
        """Whether aligning at the source's class shares is contradicted.

        Either the rows fit better at ``column_shares``, or they have another shape
        than the source's along the direction that parts the classes.
        """
        # The direction comes from other rows than those that are compared.
        halves = np.arange(len(self.codes)) % 2 == 0
        direction = _parting(self.source[halves], self.codes[halves])
        scores = (x @ direction for x in (self.source[~halves], self._matched))
        # The blur hides a small offset between values that many rows share.
        blur = np.random.default_rng(0).normal
        gap, pvalue = compare_samples(
            *((x - x.mean()) / (x.std() or 1) + blur(0, 0.1, len(x)) for x in scores)
        )
        if self.is_restored and gap > 0.05 and pvalue < 0.02:
            return True
        if (
            distance(
                self.column_shares,
                np.bincount(self.codes, minlength=self.n_classes) / len(self.codes),
            )
            < 0.1
        ):
            return False
        moved = self._deviations + self.column_shares @ self.means
        gains = self._centred - self._gaps(moved)
        return bool(gains.mean() * np.sqrt(len(gains)) > 2 * gains.std())


def _parting(rows: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The direction in which the classes' means lie furthest apart."""
    means = np.array([rows[codes == code].mean(axis=0) for code in np.unique(codes)])
    return np.linalg.svd(means - means.mean(axis=0), full_matrices=False)[2][0]


def _units(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Each column's factor to the source's unit; 1 unless the SD and IQR show one."""
    own, other = (np.array([x.std(axis=0), iqr(x, axis=0)]) for x in (source, target))
    known = (np.minimum(own, other) > 1e-9).all(axis=0)
    logs = np.log(np.divide(own, other, np.ones_like(own), where=known))
    is_other = (np.abs(logs[0]) > np.log(OTHER_UNIT)) & (np.ptp(logs, axis=0) < 0.3)
    return np.exp(logs[0] * is_other)
