"""The paper as pure functions: ranks and scales, windows, groups, and the walk."""
