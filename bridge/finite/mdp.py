"""The finite Markov decision process."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Any, Self, Unpack

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from bridge.core.arrays import Flags, Floats, Indices, at_time, on_host, read_only
from bridge.core.errors import ModelError
from bridge.core.frozen import Frozen
from bridge.core.text import counted
from bridge.finite import layouts, listings
from bridge.finite import options as read
from bridge.finite.draft import Draft, assemble
from bridge.finite.labels import Labels, Names, as_labels
from bridge.finite.options import Options
from bridge.finite.rows import offsets
from bridge.finite.table import Table

MOST_DENSE_ENTRIES = 2**30


class MDP(Frozen):
    """A finite Markov decision process. It is validated once, copies its inputs, and cannot be changed.

    Parameters
    ----------
    P
        Transition probabilities: dense (S, A, S), or scipy.sparse (S*A, S) with row ``s*A + a``. Rows within
        1e-5 of summing to 1 are renormalised.
    reward, cost
        Exactly one: a number, (S,), (S, A) or (S, A, S); with a sparse ``P`` also (S*A,) or (S*A, S).
        Results keep this sign. A reward of -inf, or a cost of inf, forbids the action.
    states, actions
        Distinct hashable labels.
    discount
        From 0 to 1. With 1 and no horizon, the criterion is the expected total. With a horizon the default is 1.
    average
        If true, the criterion is the long-run average payoff of a step.
    horizon, terminal
        The number of steps, and each state's value after the last one (default 0).
    goal
        States that end the episode. They are worth 0, and their own rows are ignored.
    allowed
        (S, A) booleans. The rows and payoffs of other pairs are ignored, and take no memory.
    initial
        The distribution of the first state: (S,), or a dict from states to probabilities.
    """

    criterion: str  # "discounted", "total-reward", "average-reward" or "finite-horizon"
    discount: float
    horizon: int | None
    sense: str  # "reward" or "cost"
    table: Table
    state_labels: Labels
    action_labels: Labels
    goal_indices: Indices
    _stages: tuple["MDP", ...] | None = None
    _keys: Indices | None
    has_sink = False  # whether the last state was added to an environment's own, so that a policy may leave it out
    _initial: Floats | None
    _terminal: Floats | None

    def __init__(
        self,
        P: Any,
        reward: Any = None,
        *,
        cost: Any = None,
        states: Names = None,
        actions: Names = None,
        **options: Unpack[Options],
    ) -> None:
        self._build(layouts.read_standard(P, reward, cost, states, actions), options)

    @classmethod
    def from_pairs(
        cls,
        pair_states: ArrayLike,
        pair_actions: ArrayLike,
        P: Any,
        reward: Any = None,
        *,
        cost: Any = None,
        states: Names = None,
        actions: Names = None,
        **options: Unpack[Options],
    ) -> Self:
        """Build from L state-action pairs in any order: two index arrays, P (L, S), and payoffs (L,) or (L, S)."""
        return cls._of(layouts.read_pairs(pair_states, pair_actions, P, reward, cost, states, actions), options)

    @classmethod
    def from_action_matrices(
        cls,
        P: Any,
        reward: Any = None,
        *,
        cost: Any = None,
        states: Names = None,
        actions: Names = None,
        **options: Unpack[Options],
    ) -> Self:
        """Build from the toolbox layout: a dense or sparse (S, S) matrix ``P[a]`` for each action.

        Payoffs are (S,), (S, A), or one (S, S) matrix for each action.
        """
        return cls._of(layouts.read_action_matrices(P, reward, cost, states, actions), options)

    @classmethod
    def from_transitions(
        cls,
        transitions: Iterable[Any],
        *,
        payoff: str = "reward",
        states: Names = None,
        actions: Names = None,
        **options: Unpack[Options],
    ) -> Self:
        """Build from rows ``(state, action, next_state, probability, reward)`` of labels and numbers.

        With ``payoff="cost"`` the last entry is a cost. Repeated rows add their probabilities, which weight
        their payoffs. Unless ``states`` or ``actions`` gives an order, integer labels are sorted and others
        come in order of first appearance.
        """
        return cls._of(listings.read_transitions(transitions, payoff, states, actions), options)

    @classmethod
    def from_function(
        cls,
        transitions: Callable[[Any, Any], Iterable[Any]],
        start: Any,
        actions: Iterable[Hashable] | Callable[[Any], Iterable[Hashable]],
        *,
        payoff: str = "reward",
        is_goal: Callable[[Any], bool] | None = None,
        max_states: int = listings.MOST_EXPLORED_STATES,
        **options: Unpack[Options],
    ) -> Self:
        """Explore ``transitions(state, action) -> [(next_state, probability, reward), ...]`` from ``start``.

        ``start`` is a state, or a dict from states to probabilities, and becomes ``initial``. ``actions`` is
        a list, or a function of the state. An action with no outcomes is not available in that state.
        Exploration stops at the states in ``goal``, and at those for which ``is_goal(state)`` is true.
        """
        if not callable(transitions):
            raise ModelError(f"transitions must be a function of a state and an action, but is {transitions!r}.")
        if not isinstance(start, Mapping | Hashable):
            raise ModelError(f"start must be a hashable state, such as a tuple, but is {start!r}.")
        initial = dict(start) if isinstance(start, Mapping) else {start: 1.0}
        listed = None if callable(actions) else as_labels(actions, "action")
        goal = set(read.goal_list(options.get("goal")))

        def ends(state: Any) -> bool:
            if is_goal is not None and is_goal(state):
                goal.add(state)
            return state in goal

        available = actions if callable(actions) else lambda _: listed or ()
        found = listings.explore(transitions, list(initial), available, ends, max_states)
        draft = listings.read_transitions(found, payoff, None, listed, starts=initial)
        if is_goal is not None and not goal and options.get("discount") == 1 and options.get("horizon") is None:
            raise ModelError("No state that can be reached from the start is a goal. Check is_goal.")
        return cls._of(draft, {"initial": initial, **options, "goal": goal or options.get("goal")})

    @classmethod
    def from_stages(
        cls, stages: Iterable["MDP"], *, discount: float = 1.0, terminal: Any = None, initial: Any = None
    ) -> Self:
        """A finite horizon whose step t has the transitions, payoffs and allowed actions of ``stages[t]``.

        The stages' own criteria are ignored, so ``horizon=1`` will do for them. ``initial`` defaults to the first's.
        """
        stages = alike(stages, "stages")
        first, (criterion, discount, horizon) = (
            stages[0],
            read.read_criterion({"discount": discount, "horizon": len(stages)}),
        )
        mdp = cls.__new__(cls)
        mdp._set(**vars(first))
        mdp._set(
            criterion=criterion,
            discount=discount,
            horizon=horizon,
            _stages=stages,
            _initial=first._initial
            if initial is None
            else read.read_distribution(initial, "initial", first.state_labels),
            _terminal=read.read_terminal(terminal, first.state_labels, first.goal_indices),
        )
        return mdp

    def replace(self, **options: Unpack[Options]) -> Self:
        """The same transitions and payoffs, which are shared, with another criterion, ``terminal`` or ``initial``."""
        if unknown := options.keys() - {"discount", "average", "horizon", "terminal", "initial"}:
            raise ModelError(f"replace cannot change {min(unknown)}=. Build a new MDP.")
        kept: Any = {"average": self.criterion == "average-reward" and not options.keys() & {"discount", "horizon"}}
        if not (kept["average"] or options.get("average")):
            horizon = options.get("horizon", self.horizon)
            kept |= {
                "discount": self.discount,
                "horizon": horizon,
                "terminal": None if horizon is None else self.terminal,
            }
        given = kept | {"initial": self.initial, "goal": self.goal or None} | options
        criterion, discount, horizon = read.read_criterion(given)
        if self._stages is not None and horizon != self.horizon:
            raise ModelError(f"This model has a stage for each of {self.horizon} steps, so its horizon cannot change.")
        other = copy(self)
        other._set(criterion=criterion, discount=discount, horizon=horizon)
        other._set(
            _initial=None
            if given["initial"] is None
            else read.read_distribution(given["initial"], "initial", self.state_labels)
        )
        other._set(
            _terminal=None
            if horizon is None
            else read.read_terminal(given["terminal"], self.state_labels, self.goal_indices)
        )
        return other

    def with_payoffs(self, maximised: Floats) -> Self:
        """The same model with another payoff for each pair, in the sign that is maximised."""
        other = copy(self)
        other._set(table=self.table.with_reward(maximised))
        return other

    def at(self, t: int) -> "MDP":
        """The model that gives step t its transitions and payoffs: this one, unless it was built from stages."""
        return self if self._stages is None else at_time(self._stages, t)

    @classmethod
    def _of(cls, draft: Draft, options: Options) -> Self:
        mdp = cls.__new__(cls)
        mdp._build(draft, options)
        return mdp

    def _build(self, draft: Draft, options: Options) -> None:
        if unknown := options.keys() - Options.__optional_keys__:
            raise ModelError(
                f"MDP has no option {min(unknown)}=. Its options are {', '.join(Options.__annotations__)}."
            )
        states, actions = draft.states, draft.actions
        terminal, initial = options.get("terminal"), options.get("initial")
        criterion, discount, horizon = read.read_criterion(options)
        goal = read.read_goal(options.get("goal"), states)
        if criterion == "total-reward" and options.get("goal") is not None and not len(goal):
            raise ModelError("goal is empty, so no policy could reach one. List a state, or leave goal= out.")
        table, keys = assemble(draft, read.read_allowed(options.get("allowed"), states, actions), goal)
        self._set(
            criterion=criterion,
            discount=discount,
            horizon=horizon,
            sense=draft.sense,
            table=table,
            state_labels=states,
            action_labels=actions,
            goal_indices=goal,
            _keys=keys,
            _initial=None if initial is None else read.read_distribution(initial, "initial", states),
            _terminal=None if horizon is None else read.read_terminal(terminal, states, goal),
        )

    @property
    def sign(self) -> float:
        """Multiplies the user's payoffs and values into those that are maximised, and back."""
        return 1.0 if self.sense == "reward" else -1.0

    @property
    def n_states(self) -> int:
        return len(self.state_labels)

    @property
    def n_actions(self) -> int:
        return len(self.action_labels)

    @property
    def states(self) -> Sequence[Any]:
        return self.state_labels.names

    @property
    def actions(self) -> Sequence[Any]:
        return self.action_labels.names

    @property
    def goal(self) -> list[Any]:
        return [self.states[state] for state in self.goal_indices]

    @property
    def initial(self) -> Floats | None:
        return None if self._initial is None else read_only(self._initial)

    @property
    def terminal(self) -> Floats | None:
        return None if self._terminal is None else read_only(self._terminal)

    @cached_property
    def pair_keys(self) -> Indices:
        """``state * n_actions + action`` for each pair that exists, rising."""
        return read_only(np.arange(self.table.n_pairs) if self._keys is None else self._keys)

    @property
    def pairs(self) -> tuple[Indices, Indices]:
        """The state and the action index of each pair that exists: the order of results ``per_pair``."""
        return np.divmod(self.pair_keys, self.n_actions)

    @property
    def allowed(self) -> Flags:
        return self.spread(np.ones(self.table.n_pairs, bool), False)

    @property
    def P(self) -> sparse.csr_array:
        """A copy of the transitions, (S*A, S), with empty rows for the pairs that do not exist."""
        matrix = self.table.matrix().copy()
        indptr = offsets(self.spread(np.diff(matrix.indptr), 0).ravel()).astype(matrix.indptr.dtype)
        return sparse.csr_array((matrix.data, matrix.indices, indptr), (len(indptr) - 1, self.n_states))

    @property
    def reward(self) -> Floats | None:
        """The expected reward, (S, A), or None if the model has costs."""
        return self.spread(self.table.reward, -np.inf) if self.sense == "reward" else None

    @property
    def cost(self) -> Floats | None:
        """The expected cost, (S, A), or None if the model has rewards."""
        return self.spread(self.signed(self.table.reward), np.inf) if self.sense == "cost" else None

    def signed(self, values: Floats, out: Floats | None = None) -> Floats:
        """A copy times `sign`, with no negative zeros."""
        return (np.add if self.sense == "reward" else np.subtract)(0.0, values, out=out)

    def spread(self, per_pair: Any, missing: float) -> Any:
        """Lay one number for each pair out as (S, A)."""
        if self.n_states * self.n_actions > max(MOST_DENSE_ENTRIES, 4 * len(per_pair)):
            raise ModelError(
                f"An (S, A) array would have {self.n_states * self.n_actions:,} entries for {len(per_pair):,} "
                "pairs. Ask for one number for each pair instead, with per_pair=True, or look states up by label."
            )
        dense = np.full(self.n_states * self.n_actions, missing, per_pair.dtype)
        dense[slice(None) if self._keys is None else self._keys] = per_pair
        return dense.reshape(self.n_states, self.n_actions)

    def find_pairs(self, state: Indices, action: Indices) -> tuple[Indices, Flags]:
        """The number of each state-action pair, and whether it exists."""
        keys = state * self.n_actions + action
        if self._keys is None:
            return keys, np.ones(len(keys), bool)
        pairs = self._keys.searchsorted(keys).clip(max=len(self._keys) - 1)
        return pairs, self._keys[pairs] == keys

    def actions_of(self, pairs: Indices, out: Indices | None = None) -> Indices:
        """The action index of each state's pair."""
        pairs = on_host(pairs)
        if self._keys is None:
            return np.subtract(pairs, self.table.first_pair[:-1], dtype=np.intp, out=out)
        return np.remainder(self._keys[pairs], self.n_actions, out=out)

    def __repr__(self) -> str:
        horizon = "" if self.horizon is None else f", horizon {self.horizon}"
        criterion = "average" if self.criterion == "average-reward" else f"discount {self.discount}{horizon}"
        return (
            f"MDP({counted(self.n_states, 'state')}, {counted(self.n_actions, 'action')}, "
            f"{counted(self.table.n_transitions, 'transition')}, {self.sense}s, {criterion})"
        )


def alike(models: Iterable[MDP], name: str, also: tuple[str, ...] = ()) -> tuple[MDP, ...]:
    """Check that some models share their states, actions, sense and goals, and the attributes in ``also``."""
    listed = tuple(models) if isinstance(models, Iterable) else ()
    if not listed:
        raise ModelError(f"{name} must be a list of at least one MDP, but is {models!r}.")
    for position, model in enumerate(listed):
        if not isinstance(model, MDP) or model._stages is not None:
            raise ModelError(f"{name}[{position}] must be an MDP that does not vary in time, but is {model!r}.")
        for attribute in ("states", "actions", "sense", "goal", *also):
            if not _same(getattr(model, attribute), getattr(listed[0], attribute)):
                raise ModelError(f"{name}[{position}] differs from {name}[0] in its {attribute}. They must agree.")
    return listed


def _same(first: Any, second: Any) -> bool:
    if isinstance(first, np.ndarray):
        return np.array_equal(first, second)
    return first == second or (isinstance(first, range | tuple) and tuple(first) == tuple(second))
