"""Reads the data that users have, checks it, and writes the form that training reads."""
