"""The data that EMADL's own files name for a network."""

from msgspec import Struct

from mlbuild.diagnostics import Place


class DataLocation(Struct, frozen=True):
    text: str
    """A folder of HDF5 files, or the `group:id:version` of a published one."""
    is_artifact: bool
    at: Place
