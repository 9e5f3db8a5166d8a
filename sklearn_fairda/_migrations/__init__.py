"""All that knows of earlier releases, so that what they stored still opens.

Each module here serves one job of the library, and describes it with the tools of
``registry``: a class has ``moved``, an attribute was ``added``, a state needs an
``upgrade``, or a class was ``replaced`` by another. Releases 0.1.0 and 0.2.0 stamped no
format version. Both count as format 0, and an upgrade tells them apart by the
attributes that it finds.

``import sklearn_fairda`` runs these modules, so they import the rest of the library,
and any heavy package, only inside their functions.
"""

from . import (  # noqa: F401 (each module registers its migrations)
    audits,
    generators,
    graph,
    group_limits,
    kernel,
    networks,
    reports,
    scorers,
    serving,
    shift,
    tables,
    text,
)
from .finder import serve_old_paths
from .registry import upgrade_state

__all__ = ["serve_old_paths", "upgrade_state"]
