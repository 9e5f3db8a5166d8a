"""Run the benchmarks: ``python -m benchmarks [topic ...]``.

The text study, which spends minutes on encoding, is ``python -m benchmarks.study``.
"""

import sys
from importlib import import_module

from benchmarks.harness import hardware

TOPICS = (
    "tables",
    "boosting_limits",
    "boosting_speed",
    "boosting_unknown_groups",
    "proxies",
    "group_limits",
    "adaptive",
    "diagnosis",
    "networks",
    "adaptation",
    "images",
    "graph",
    "machines",
    "evidence",
    "tree_certificates",
    "report",
    "error_rates",
    "names",
    "uncertain_groups",
    "fine_tuning",
    "gpu",
)

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(TOPICS):
        raise SystemExit(f"Unknown topic {sorted(unknown)}; choose from {TOPICS}.")
    print(hardware())
    for topic in sys.argv[1:] or TOPICS:
        import_module(f"benchmarks.{topic}").main()
