"""The parameters that metrics, scorers, audits and certificates share."""

from .._utils.docs import documented, entries

_ENTRIES = entries("""
    estimator : estimator
        Any fitted model or pipeline.
    X : array-like, frame or list
        The rows, in the form that the estimator takes.
    X_counterfactual : array-like, list or generator
        The variants of each row. This can be a generator such as ``ColumnSwap``, the
        result of its ``generate(X)``, or any other form that the estimators' ``fit``
        accepts. A generator runs on one block of rows at a time, to save memory.
    tolerance : float, default=None
        For a regressor, the largest change that still counts as the same prediction.
        ``None`` means a tenth of the standard deviation of its predictions.
    response_method : str, default="auto"
        The method that gives the model's score. ``"auto"`` uses the first of
        ``"predict_proba"``, ``"decision_function"`` and ``"predict"`` that the model
        has. When you compare models, use the same method for all of them.
    sensitive_features : array-like, default=None
        The group of each row. With several columns, each combination of their values is
        a group. Rows with a missing group and no probabilities are left out, with a
        warning.
    constraint : str, default="demographic_parity"
        The rate to compare. ``"demographic_parity"`` is the selection rate, and
        ``"equal_opportunity"`` is the true positive rate. ``"equalized_odds"`` takes
        the worse of the true and false positive rates. You can also choose
        ``"error_rate"``, ``"false_positive_rate"``, ``"false_negative_rate"`` or
        ``"mean_prediction"``. The default compares mean predictions for a regressor,
        and wherever the labels or the predictions hold numbers that are not whole.
    pos_label : label, default=None
        The positive, or favourable, class. All other classes count as negative. With
        two classes, ``None`` means 1 if the labels are 0 and 1, -1 and 1, or booleans.
        For other labels it raises an error if the choice affects the result, which it
        does except for ``"error_rate"`` and the gaps in ``"demographic_parity"`` and
        ``"equalized_odds"``. With more than two classes, ``None`` takes each class as
        positive in turn, and returns the worst result.
    metric_input : {"auto", "X", "last_step"}, default="auto"
        Which columns ``fair_metric`` describes, if the model is a pipeline: those of
        ``X``, or the features that its last step receives. With ``"auto"``, a metric
        that is a step, or a step's ``fair_metric_``, describes that step's input. Any
        other fitted metric describes the columns that it was fitted on, which are found
        by name. If two places match, as before and after a scaler, an error asks you to
        choose. An unfitted metric describes ``X``, or the last step's features if ``X``
        holds texts.
    standardize : bool, default=True
        Whether a metric that is fitted here measures each number in its column's
        standard deviation. ``False`` keeps your units, as does a metric that is given
        in them.
    counterfactuals : generator, default=None
        A generator such as ``ColumnSwap``, which makes variants from the raw rows of
        each fold. With ``None``, the scorer requests ``X_counterfactual`` through
        metadata routing, which must then be switched on.
    sensitive_columns : list of str or int, default=None
        The columns of ``X`` that hold the groups. With ``None``, the scorer takes the
        groups that metadata routing brings, or else the model's own
        ``sensitive_columns``.
""")

with_shared_docs = documented(
    **_ENTRIES,
    labels="""
    y_true, y_pred : array-like of shape (n_samples,)
        True and predicted labels.
    """,
    required_pos_label="""
    pos_label : label, default=None
        The positive class. All other classes count as negative. It is required unless
        the labels are 0 and 1, -1 and 1, or booleans.
    """,
    returns_scorer="""
    Returns
    -------
    callable
        A scorer to pass as ``scoring``, for which higher is better.
    """,
)
