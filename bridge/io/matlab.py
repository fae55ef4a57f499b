"""MATLAB files with the MDP toolbox's P and R, or with A, B, Q and R."""

import os
from typing import Any, BinaryIO

import numpy as np
from scipy import sparse

from bridge.core.arrays import as_floats
from bridge.core.child import in_child_process
from bridge.core.errors import ConvergenceError, ModelError
from bridge.core.files import PathLike
from bridge.core.monitor import Monitor, Settings
from bridge.finite.mdp import MDP
from bridge.io.exports import steady_mdp
from bridge.io.matrices import read_variables
from bridge.linear.lq import AXES, LQ

SETTINGS = {"discount": ("discount", "gamma"), "horizon": ("horizon",), "terminal": ("terminal",)}
OF_MDP = SETTINGS | {"initial": ("initial",)}
OF_LQ = SETTINGS | {"dt": ("dt", "Ts"), "discount_rate": ("discount_rate",)} | {name: (name,) for name in AXES}
OF_LQ["discount"] = ("discount",)  # in a control script, gamma is as likely a gain bound


def read_mat(path: PathLike, options: dict[str, Any]) -> MDP | LQ:
    """In a process of its own, since a damaged file can crash SciPy's parser."""
    try:
        found = in_child_process(Monitor("load", Settings(progress=False)), read_variables, os.fspath(path))
    except ConvergenceError:
        raise ModelError("It is damaged: the parser crashed. Save or copy it again.") from None
    if isinstance(found, str):
        raise ModelError(found)
    if found.keys() >= set("ABQR"):
        settings = _settings(found, OF_LQ)
        for name in settings.keys() & set("BN"):  # savemat writes a vector as a row
            settings[name] = (
                settings[name][0] if np.shape(settings[name]) == (1, found["A"].shape[0]) else settings[name]
            )
        if unknown := options.keys() - OF_LQ.keys():
            raise ModelError(f"It holds an LQ, which takes no option {min(unknown)}=.")
        return LQ(**settings | options)
    if not found.keys() >= set("PR"):
        raise ModelError(f"It needs the variables P and R, or A, B, Q and R, but has {sorted(found)}.")
    P, R, settings = found["P"], found["R"], _settings(found, {} if options.get("average") else OF_MDP)
    is_first = not _is_cell(P) and P.ndim == 3 and P.shape[0] != P.shape[1] == P.shape[2]  # as pymdptoolbox has it
    matrices = _by_action(P, is_first)
    if _is_cell(R) or R.ndim == 3 or (len(matrices) == 1 < R.shape[0] == R.shape[1]):
        R = _by_action(R, is_first)
    elif 1 in R.shape:
        R = (
            (R.toarray() if sparse.issparse(R) else R).ravel()
            if R.shape != (matrices[0].shape[0], len(matrices))
            else R
        )
    settings = {name: np.ravel(entry) if name in ("initial", "terminal") else entry for name, entry in settings.items()}
    settings["cost" if options.pop("payoff", "reward") == "cost" else "reward"] = R
    return MDP.from_action_matrices(matrices, **settings | options)


def write_mat(given: Any, file: BinaryIO) -> None:
    from scipy.io import savemat

    if isinstance(given, LQ) and given.periods is None:
        variables = {name: getattr(given, name) for name in OF_LQ} | {
            "discount_rate": given.discount_rate or None,
            "dt": float(given.dt),
        }
    else:
        mdp = steady_mdp(given, ".mat")
        if mdp.sense == "cost" or not mdp.allowed.all() or len(mdp.goal_indices) or mdp.criterion == "average-reward":
            raise ModelError(
                "The toolbox's layout has no costs, goals, forbidden actions or averages. Save this model as .npz."
            )
        cell, P = np.empty((1, mdp.n_actions), object), mdp.P
        for action in range(mdp.n_actions):
            cell[0, action] = P[action :: mdp.n_actions].tocsc()
        variables = {"P": cell, "R": mdp.reward} | {name: getattr(mdp, name) for name in OF_MDP}
    savemat(file, {name: entry for name, entry in variables.items() if entry is not None}, do_compression=True)


def _settings(found: dict[str, Any], names: dict[str, Any]) -> dict[str, Any]:
    """MATLAB has every number as a matrix."""
    settings = {}
    for option, spellings in names.items():
        if (name := next((each for each in spellings if each in found), None)) is not None:
            array = as_floats(found[name].toarray() if sparse.issparse(found[name]) else found[name], name)
            settings[option] = array.item() if array.size == 1 else array
    if np.array_equal(settings.get("dt", 0), -1):  # MATLAB's unspecified period
        settings["dt"] = True
    return settings


def _is_cell(given: Any) -> bool:
    return isinstance(given, np.ndarray) and given.dtype == object


def _by_action(given: Any, is_first: bool) -> list[Any]:
    if _is_cell(given):
        return list(given.ravel())
    return [given] if given.ndim == 2 else list(given if is_first else np.moveaxis(given, -1, 0))
