"""The sizes, options and values over which each op's cases vary. Named checks and the search are drawn from them."""
