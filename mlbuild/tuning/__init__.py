"""`mlbuild tune`: a search in which each trial is an ordinary cached build."""
