"""Listen until the tiger's side is clear enough."""

import bridge

tiger = bridge.models.tiger()
solution = bridge.solve(tiger, tol=0.001)
print(solution)

belief = tiger.initial
while (action := solution.action_at(belief)) == "listen":
    belief = tiger.update(belief, action, "hear-left")
    print(f"heard it on the left, so it is there with probability {belief[0]:.3f}")
print(action)
