"""Writes new projects and new plugins."""
