"""Sparse matrices from files. SciPy's compiled code trusts their indices, and would write out of bounds."""

from typing import Any

import numpy as np


def sound(matrix: Any) -> Any:
    """Return a compressed matrix, or raise ValueError."""
    if (np.diff(matrix.indptr.astype(np.int64)) < 0).any():  # SciPy skips this if the last offset is not positive
        raise ValueError("a sparse matrix's offsets fall")
    matrix.check_format()
    return matrix


def read_variables(path: str) -> dict[str, Any] | str:
    """A MATLAB file's variables, or why there are none."""
    from scipy.io import loadmat
    from scipy.sparse import issparse

    try:
        found = {name: entry for name, entry in loadmat(path, spmatrix=False).items() if name[0] != "_"}
        for entry in found.values():
            for part in entry.flat if getattr(entry, "dtype", None) == np.dtype(object) else [entry]:
                if issparse(part) and part.format == "csc":
                    sound(part)
    except NotImplementedError:
        return "It is in MATLAB's format 7.3. Save it again with save(name, '-v7')."
    except Exception as error:  # SciPy raises whatever its parser meets
        return f"It is damaged, or is not a MATLAB file ({error})."
    return found
