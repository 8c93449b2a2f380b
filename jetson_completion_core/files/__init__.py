"""Writing files safely: no reader sees half of one, and no file of the user's is replaced."""

from .folders import claimed
from .paths import cache_folder, plain_name
from .results import Manifest, ResultFile, Results, fingerprint
from .writing import naming, write_atomically, write_json

__all__ = [
    "Manifest",
    "ResultFile",
    "Results",
    "cache_folder",
    "claimed",
    "fingerprint",
    "naming",
    "plain_name",
    "write_atomically",
    "write_json",
]
