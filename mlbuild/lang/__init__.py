"""Reads the languages that users write, and turns them into the IR."""
