"""From a spreadsheet of transitions to a spreadsheet of orders."""

from pathlib import Path

import bridge

mdp = bridge.load(Path(__file__).with_name("inventory.csv"), discount=0.95)
solution = bridge.solve(mdp)
print(solution)
bridge.save(solution, "orders.csv")
