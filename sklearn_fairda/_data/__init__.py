"""The arguments of a fit: tables, groups, their limit, variants and other side data."""
