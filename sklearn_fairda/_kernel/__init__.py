"""The kernel-machine family: regularised classifiers under group constraints."""

from ._estimators import (
    StableFairLogisticRegression,
    StableFairRidgeClassifier,
    StableFairSVC,
)

__all__ = ["StableFairLogisticRegression", "StableFairRidgeClassifier", "StableFairSVC"]
