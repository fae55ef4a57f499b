"""The space of flows under each criterion."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from bridge.constrained.flows import Flow, Space
from bridge.constrained.problem import ConstrainedMDP
from bridge.core.arrays import Flags, Floats, Indices, first_true, on_host
from bridge.core.errors import ConvergenceError, LimitError, NoSolutionError
from bridge.core.iteration import backward_recursion
from bridge.core.monitor import Monitor
from bridge.finite import discounted
from bridge.finite.devices import sweepers_on
from bridge.finite.graph import Graph
from bridge.finite.horizon import StageBellman, ToGo
from bridge.finite.host import HostSweeper
from bridge.finite.occupancy import discounted_visits
from bridge.finite.policies import follow
from bridge.finite.refinement import estimate, solve_to_tolerance
from bridge.finite.rows import Rows
from bridge.finite.table import Table
from bridge.finite.undiscounted.average import optimal_average
from bridge.finite.undiscounted.iteration import by_policy_iteration
from bridge.finite.undiscounted.total import optimal_total
from bridge.finite.undiscounted.visits import visits_and_limit


class DiscountedSpace(Space):
    _pairs: Indices | None = None
    _visits: Floats | None = None

    def visits_of(self, pairs: Indices) -> Floats:
        return self._visits_along(self.mdp.table.chain(pairs.astype(np.uint32)))

    def flow(self, chances: Floats) -> Flow:
        visits = self._visits_along(follow(self.mdp.table, self.policy_at(chances)))
        return Flow(chances * visits[self.owner])

    def balance(self) -> tuple[sparse.csr_array, Floats, Indices]:
        table = self.mdp.table
        return self._leaving(table) - self.mdp.discount * table.matrix().T, self.start, np.arange(table.n_pairs)

    def _visits_along(self, chain: Table) -> Floats:
        self._visits = discounted_visits(chain.rows, self.mdp.discount, self.start, self.monitor, self._visits)
        return self._visits

    def _solve(self, tables: list[Table], monitor: Monitor, is_pricing: bool) -> tuple[Floats, float, Indices]:
        start = self._value if is_pricing and self._value is not None else np.zeros(self.mdp.n_states)
        on_gpu = is_pricing and self.device != "cpu"
        monitor.present = lambda backup: backup
        with sweepers_on(self.device if on_gpu else "cpu") as sweeper_type:
            sweeper = sweeper_type(tables[0], self.mdp.discount, self._pairs if is_pricing else None)
            try:
                method = discounted.by_modified_policy_iteration if on_gpu else discounted.by_policy_iteration
                backup = solve_to_tolerance(sweeper, method, start, monitor)
            except ConvergenceError as floor:  # which has its own bound
                if isinstance(floor, LimitError) or floor.best is None:
                    raise
                backup = floor.best
            value, pairs = estimate(backup), on_host(backup.sweep.policy)
        if is_pricing:
            self._value, self._pairs = value, pairs
        return value, backup.error, pairs


class HorizonSpace(Space):
    """A pair's payoff is discounted by its flow, and the last step's includes the terminal value."""

    def __init__(self, problem: ConstrainedMDP, monitor: Monitor, device: str = "cpu") -> None:
        super().__init__(problem, monitor, device)
        assert self.mdp.terminal is not None
        for row, last in zip(self.payoffs, [self.mdp.signed(self.mdp.terminal), *problem.terminal_costs], strict=True):
            row[self.offsets[-2] :] += self.mdp.discount * self.tables[-1].expectations(last)
        self._arriving = {table: table.matrix().T for table in self.tables}

    @cached_property
    def _mixing_error(self) -> float:
        assert self.mdp.terminal is not None
        size = float(abs(self.mdp.terminal).max() + abs(self.problem.terminal_costs).max(initial=0))
        return max(table.rounding(size, size) for table in set(self.tables))

    def flow(self, chances: Floats) -> Flow:
        occupancy, mass = np.empty(len(chances)), self.start
        for table, first, last in zip(self.tables, self.offsets, self.offsets[1:], strict=False):
            occupancy[first:last] = chances[first:last] * mass.repeat(np.diff(table.first_pair))
            mass = self.mdp.discount * (self._arriving[table] @ occupancy[first:last])
        return Flow(occupancy)

    def balance(self) -> tuple[sparse.csr_array, Floats, Indices]:
        size, total = self.mdp.n_states, self.offsets[-1]
        arriving = sparse.block_diag([self._arriving[table] for table in self.tables], format="csr")[:-size]
        leaving = sparse.block_diag([self._leaving(table) for table in self.tables])
        matrix = leaving - self.mdp.discount * sparse.vstack([sparse.csr_array((size, total)), arriving])
        return sparse.csr_array(matrix), np.pad(self.start, (0, matrix.shape[0] - size)), np.arange(total)

    def _solve(self, tables: list[Table], monitor: Monitor, _: bool) -> tuple[Floats, float, Indices]:
        pairs, last = np.empty((len(tables), self.mdp.n_states), np.int64), ToGo(np.zeros(self.mdp.n_states), 0, 0)
        for time, stage in backward_recursion(
            lambda t: StageBellman(HostSweeper(tables[t], self.mdp.discount)), last, len(tables), monitor
        ):
            pairs[time], last = stage.policy + self.offsets[time], stage.image
        return last.value, last.error, pairs.ravel()


class GoalSpace(Space):
    def __init__(self, problem: ConstrainedMDP, monitor: Monitor, device: str = "cpu") -> None:
        super().__init__(problem, monitor, device)
        table, self.is_goal = self.mdp.table, np.isin(np.arange(self.mdp.n_states), self.mdp.goal_indices)
        alive, self.enabled = Graph(table).surely_reaching(self.is_goal)
        if (lost := first_true(~alive & (self.start > 0))) is not None:
            raise NoSolutionError(
                f"No policy surely reaches a goal from {self.mdp.state_labels.describe(lost[0])}, which is a start."
            )
        self.enabled &= ~self.is_goal[self.owner]
        self.enabled &= _reached(table, self.enabled, self.start)[self.owner]

    def flow(self, chances: Floats) -> Flow:
        chain = _from_start(follow(self.mdp.table, self.policy_at(chances)), self.start)
        visits = visits_and_limit(chain, self.start, self.monitor)[0] * 1.0
        visits[self.is_goal] = 0
        return Flow(np.where(chances > 0, visits[self.owner], 0) * chances)

    def balance(self) -> tuple[sparse.csr_array, Floats, Indices]:
        table, pairs = self.mdp.table, np.flatnonzero(self.enabled)
        return (
            sparse.csr_array(self._leaving(table) - table.matrix().T)[~self.is_goal][:, pairs],
            self.start[~self.is_goal],
            pairs,
        )

    def _solve(self, tables: list[Table], monitor: Monitor, is_pricing: bool) -> tuple[Floats, float, Indices]:
        table = tables[0] if is_pricing else _from_start(tables[0], self.start)
        if is_pricing:  # a cycle that gains where no policy goes must not count
            table = table.with_reward(np.where(self.enabled, table.reward, -abs(table.reward)))
        answer = optimal_total(table, self.mdp.goal_indices, None, monitor, None, self._value if is_pricing else None)
        self._value = answer.value if is_pricing else self._value
        return answer.value, answer.error, answer.policy


class AverageSpace(Space):
    def flow(self, chances: Floats) -> Flow:
        chain = _from_start(follow(self.mdp.table, self.policy_at(chances)), self.start)
        visits, limit = visits_and_limit(chain, self.start, self.monitor)
        return Flow(chances * limit[self.owner], chances * np.where(visits < np.inf, visits, 0)[self.owner])

    def balance(self) -> tuple[sparse.csr_array, Floats, Indices]:
        """Kallenberg's program or, if every state can reach every other, the plain one."""
        table, leaving = self.mdp.table, self._leaving(self.mdp.table)
        net, components = leaving - table.matrix().T, Graph(table).end_components(np.ones(table.n_pairs, bool))
        if components.total == 1 and components.inside.all():
            whole = sparse.vstack([net, np.ones((1, table.n_pairs))], format="csr")
            return whole, np.append(0 * self.start, 1), np.arange(table.n_pairs)
        whole = sparse.block_array([[net, None], [leaving, net]], format="csr")
        return whole, np.append(0 * self.start, self.start), np.arange(2 * table.n_pairs)

    def _solve(self, tables: list[Table], monitor: Monitor, _: bool) -> tuple[Floats, float, Indices]:
        answer = optimal_average(tables[0], by_policy_iteration, monitor)
        return answer.gain, answer.error, answer.policy


def space_of(problem: ConstrainedMDP, monitor: Monitor, device: str = "cpu") -> Space:
    kinds: dict[str, Any] = {"discounted": DiscountedSpace, "finite-horizon": HorizonSpace, "total-reward": GoalSpace}
    return kinds.get(problem.criterion, AverageSpace)(problem, monitor, device)


def _reached(table: Table, enabled: Flags, start: Floats) -> Flags:
    from scipy.sparse.csgraph import dijkstra

    taking = sparse.csr_array((1.0 * enabled, np.arange(table.n_pairs), table.first_pair.astype(np.int64)))
    links = taking @ table.matrix()
    links.eliminate_zeros()
    return dijkstra(links, indices=np.flatnonzero(start), unweighted=True, min_only=True) < np.inf


def _from_start(chain: Table, start: Floats) -> Table:
    """The states that the start never leads to stay put for nothing, so that their slowness or cycles do not matter."""
    if (reached := _reached(chain, np.ones(chain.n_pairs, bool), start)).all():
        return chain
    matrix = sparse.diags_array(1.0 * reached) @ chain.matrix() + sparse.diags_array(1.0 - reached)
    return replace(chain, rows=Rows.of(sparse.csr_array(matrix)), reward=chain.reward * reached)
