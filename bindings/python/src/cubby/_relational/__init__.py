"""`KeyIndex`, `factorize`, `group_by`, `join` and `isin`, and the columns that they read."""
