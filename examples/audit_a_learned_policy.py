"""Learn in an environment, and grade the result against the exact optimum."""

import gymnasium

import bridge

env = gymnasium.make("FrozenLake-v1")
learned = bridge.learn(env, "q-learning", steps=3000, seed=0)
print(bridge.audit(bridge.from_gymnasium(env, discount=0.99), learned.policy))
