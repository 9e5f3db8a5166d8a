"""How groups fare under any decisions: the figures, and ``audit_decisions``."""
