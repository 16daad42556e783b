"""For data formats: what a reader is asked for, and what it gives."""

from mlbuild.data.reading import Field, Part, Request, Rows, Spot

__all__ = ["Field", "Part", "Request", "Rows", "Spot"]
