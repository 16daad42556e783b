"""Runs tasks, and only those whose inputs changed. It knows nothing of machine learning."""
