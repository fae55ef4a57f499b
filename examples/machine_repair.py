"""When should a wearing machine be replaced, and what does a rule of thumb cost?"""

import bridge

WORST = 8


def transitions(wear, action):
    if action == "replace":
        return [(0, 1.0, 30.0)]
    if wear == WORST:
        return []  # it no longer runs
    return [(wear, 0.6, wear), (wear + 1, 0.3, wear), (WORST, 0.1, wear + 5.0 * wear)]


machine = bridge.MDP.from_function(transitions, 0, ["run", "replace"], payoff="cost", discount=0.97)
best = bridge.solve(machine)
print(best, end="\n\n")

run_to_failure = {wear: "replace" if wear == WORST else "run" for wear in machine.states}
extra = bridge.evaluate(machine, run_to_failure).initial_value - best.initial_value
print(f"Running to failure costs {extra:.2f} more, from a new machine.\n")

report = bridge.crosscheck(machine)
print(report)
assert report.ok
