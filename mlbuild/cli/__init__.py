"""The `mlbuild` command."""
