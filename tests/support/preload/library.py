"""Builds a library of this folder, and shares the memory through which a test controls it."""

import ctypes
import mmap
import subprocess
from pathlib import Path

from ..programs import find_program


def build_library(name, folder, *link_options):
    library = folder / f"{name}.so"
    subprocess.run([find_program("cc"), "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library,
                    Path(__file__).with_name(f"{name}.c"), *link_options], check=True)
    return library


def share_controls(library, folder, variable, control_type):
    """Returns the controls, all zeros, and the environment that loads the library with them."""
    path = folder / variable
    path.write_bytes(bytes(ctypes.sizeof(control_type)))
    with path.open("r+b") as file:
        controls = control_type.from_buffer(mmap.mmap(file.fileno(), 0))
    return controls, {"LD_PRELOAD": str(library), variable: str(path),
                      "ASAN_OPTIONS": "detect_leaks=1:verify_asan_link_order=0"}
