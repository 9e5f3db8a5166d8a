"""The parts of the docstrings that all graph models share."""

GRAPH_PARAMETERS = """sensitive_columns : list of str or int, default=None
        The protected columns of ``X``. They give the default ``fair_metric``, which
        ignores them and their linear proxies. Only a wrapped ``estimator`` can predict
        from them, so a frame may omit them in ``predict`` unless that needs them.
    fair_metric : object from sklearn_fairda.distances, default=None
        The distance ``d`` that decides which rows are similar. It is cloned and fitted
        during the fit. ``None`` means ``ProtectedAttributeMetric(sensitive_columns)``,
        or without such columns the Euclidean distance.
    standardize : bool, default=True
        Whether to measure each number in its column's standard deviation. ``False``
        keeps your units, as for pixels. So does a ``fair_metric`` that is given in your
        units, and a frozen one measures as it was fitted.
    n_neighbors : int or None, default=10
        The number of nearest rows that each row is joined to. ``None`` joins all pairs
        of rows within ``radius``.
    radius : float, default=None
        The largest distance ``d`` (not squared) between two joined rows. ``None`` sets
        no limit.
    graph_gamma : float or "scale", default="scale"
        How fast an edge's weight ``exp(-graph_gamma * d²)`` falls with its length.
        "scale" uses one over the mean ``d²`` of the edges.
    neighbor_search : {"auto", "exact", "approximate"}, default="auto"
        How the ``n_neighbors`` nearest rows are found. "auto" uses an approximate index
        on the CPU if the graph has more than 100,000 rows and more than 6 features. If
        that index finds less than 90% of the true neighbours, "auto" warns and uses the
        exact search. "approximate" uses the index at any size. The index has a fixed
        seed, so the same rows in the same order always give the same graph.
    laplacian : {"unnormalized", "symmetric", "random_walk"}, default="unnormalized"
        The kind of graph Laplacian ``L``. The two normalised kinds even out dense and
        sparse regions of the data. Only "symmetric" penalises a constant output."""

GRAPH_ATTRIBUTES = """graph_gamma_ : float
        The value of ``graph_gamma`` that was used.
    neighbor_search_ : {"exact", "approximate"}
        The search that built the graph.
    neighbor_recall_ : float
        The share of the true nearest neighbours that the search found. It is 1 for the
        exact search, and is estimated on up to 1,000 rows for the approximate one."""

SMOOTHING_PARAMETERS = f"""{GRAPH_PARAMETERS}
    normalize_graph : bool, default=True
        Whether to rescale the edge weights so that those of a row sum to 1 on average.
        ``penalty_weight`` then means about the same for any number of rows and
        neighbours. ``False`` gives the scale of the paper.
    device : str, default="cpu"
        Where the exact ``n_neighbors`` search and the solver's products with that graph
        run: "cpu", "cuda", "cuda:N", or "auto" for a GPU if there is one.
    solver : {{"cg", "direct"}}, default="cg"
        How the linear system is solved. "cg" uses conjugate gradients. "direct" uses a
        dense Cholesky factorisation, whose time is cubic in the number of rows.
    tol : float, default=1e-8
        The relative residual at which conjugate gradients stop.
    max_iter : int, default=5000
        The maximum number of iterations of conjugate gradients."""
