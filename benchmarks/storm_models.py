"""Reading the Quantitative Verification Benchmark Set's models, which are not distributed with bridge."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse


class GoalModel(NamedTuple):
    """Rows sorted by state, with the total cost until a goal to be minimised or maximised."""

    P: sparse.csr_array
    state: np.ndarray
    cost: np.ndarray
    goal: np.ndarray
    objective: str  # "min" or "max"

    def arguments(self):
        """For `MDP.from_pairs`."""
        action = np.arange(len(self.state)) - self.state.searchsorted(self.state)
        payoff = {"cost" if self.objective == "min" else "reward": self.cost}
        return {"pair_states": self.state, "pair_actions": action, "P": self.P, "goal": self.goal, **payoff}


def read(folder: Path):
    """Yield each benchmark's name, model, initial state and exact value there, as the text of a fraction."""
    for name, facts in json.loads((folder / "values.json").read_text()).items():
        if name.endswith(".npz"):
            with np.load(folder / name) as file:
                shape = len(file["row_cost"]), facts["states"]
                P = sparse.csr_array((file["data"], file["indices"], file["indptr"]), shape)
                model = GoalModel(P, file["state_of_row"], file["row_cost"], file["goal"], facts["objective"])
                yield name.removesuffix(".npz"), model, int(file["initial"]), facts["exact_fraction"]
