"""Kernels on the graph of a table, in which only the ``enabled`` pairs count."""

import heapq

import numpy as np

from bridge.core.arrays import Flags, Floats, Indices, Singles
from bridge.core.jit import kernel, unsigned


@kernel
def list_arrivals(
    first_pair: Indices,
    starts: Indices,
    stops: Indices,
    columns: Indices,
    data: Floats,
    owner: Indices,
    first_arrival: Indices,
    arriving: Indices,
    chance: Singles,
) -> None:
    """For each state, list the pairs of other states that can move to it. ``first_arrival`` is S + 2 zeros."""
    for state in range(first_pair.size - 1):
        for pair in range(first_pair[state], first_pair[state + 1]):
            owner[pair] = state
            for k in range(starts[pair], stops[pair]):
                first_arrival[columns[k] + unsigned(2)] += columns[k] != state
    for state in range(2, first_arrival.size):
        first_arrival[state] += first_arrival[state - 1]
    for pair in range(unsigned(0), unsigned(owner.size)):
        for k in range(starts[pair], stops[pair]):
            if columns[k] != owner[pair]:
                place = unsigned(first_arrival[columns[k] + unsigned(1)])
                arriving[place], chance[place] = pair, max(data[k], 1e-30)
                first_arrival[columns[k] + unsigned(1)] += 1


@kernel
def find_reaching(
    owner: Indices, first_arrival: Indices, arriving: Indices, enabled: Flags, reached: Flags, queue: Indices
) -> None:
    """Extend ``reached`` by every state with a path into it."""
    size = 0
    for state in range(reached.size):
        queue[size] = state
        size += reached[state]
    done = 0
    while done < size:
        for k in range(first_arrival[queue[done]], first_arrival[queue[done] + unsigned(1)]):
            pair = arriving[unsigned(k)]
            if enabled[pair] and not reached[owner[pair]]:
                reached[owner[pair]], queue[size] = True, owner[pair]
                size += 1
        done += 1


@kernel
def find_paths(
    owner: Indices,
    first_arrival: Indices,
    arriving: Indices,
    chance: Singles,
    enabled: Flags,
    reward: Floats,
    targets: Indices,
    distance: Floats,
    choice: Indices,
) -> None:
    """Dijkstra's algorithm backwards from the targets. A move costs minus its reward over its probability."""
    heap = [(0.0, np.int64(state)) for state in targets]
    for state in targets:
        distance[state] = 0
    while heap:
        so_far, state = heapq.heappop(heap)
        if so_far == distance[state]:
            for k in range(unsigned(first_arrival[state]), unsigned(first_arrival[state + 1])):
                pair = arriving[k]
                length = min(so_far - reward[pair] / chance[k], 1e308)
                if length < distance[owner[pair]] and enabled[pair]:
                    distance[owner[pair]], choice[owner[pair]] = length, pair
                    heapq.heappush(heap, (length, np.int64(owner[pair])))


@kernel
def cut_off(
    first_pair: Indices,
    starts: Indices,
    stops: Indices,
    columns: Indices,
    owner: Indices,
    first_arrival: Indices,
    arriving: Indices,
    spared: Flags,
    enabled: Flags,
    exits: Indices,
    stack: Indices,
) -> None:
    """Disable each pair that may enter a state that cannot be left, unless that is spared, until none is left."""
    size = 0
    for state in range(spared.size):
        count = int(spared[state])
        for pair in range(first_pair[state], first_pair[state + 1]):
            count += enabled[pair] and (stops[pair] - starts[pair] > 1 or columns[starts[pair]] != state)
        exits[state], stack[size] = count, state
        size += count == 0
    while size:
        size -= 1
        trap = stack[size]
        for k in range(first_arrival[trap], first_arrival[trap + unsigned(1)]):
            pair = arriving[unsigned(k)]
            if enabled[pair]:
                enabled[pair] = False
                exits[owner[pair]] -= 1
                if exits[owner[pair]] == 0:
                    stack[size] = owner[pair]
                    size += 1


@kernel
def number_components(
    first_pair: Indices, starts: Indices, stops: Indices, columns: Indices, enabled: Flags, work: Indices
) -> int:
    """Find and count the strongly connected components (Tarjan). ``work`` is (8, S) zeros.

    Its first row gets each state's component, and its second the states in an order that has successors first.
    """
    component, order, visit, low = work[0], work[1], work[2], work[3]
    path, at_pair, at_entry, waiting = work[4], work[5], work[6], work[7]
    visits = count = height = placed = 0
    component[:] = -2
    for root in range(component.size):
        depth, entered = -1, root if visit[root] == 0 else -1
        while entered >= 0 or depth >= 0:
            if entered >= 0:
                visits, depth = visits + 1, depth + 1
                visit[entered], low[depth], path[depth] = visits, visits, entered
                at_pair[depth], at_entry[depth] = first_pair[entered], 0
            state, pair, entry, least, entered = path[depth], at_pair[depth], at_entry[depth], low[depth], -1
            while entered < 0 and pair < first_pair[state + 1]:
                if enabled[pair] and starts[pair] + entry < stops[pair]:
                    other = columns[starts[pair] + entry]
                    entry += 1
                    if visit[other] == 0:
                        entered = other
                    elif component[other] == -2:
                        least = min(least, visit[other])
                else:
                    pair, entry = pair + 1, 0
            at_pair[depth], at_entry[depth], low[depth] = pair, entry, least
            if entered < 0:
                waiting[height], height = state, height + 1
                if least == visit[state]:
                    top = height
                    while height and visit[waiting[height - 1]] >= least:
                        height -= 1
                    for place in range(height, top):
                        component[waiting[place]], order[placed], placed = count, waiting[place], placed + 1
                    count += 1
                depth -= 1
                if depth >= 0:
                    low[depth] = min(low[depth], least)
    return count


@kernel
def confine(
    first_pair: Indices, starts: Indices, stops: Indices, columns: Indices, component: Indices, enabled: Flags
) -> bool:
    """Disable the pairs that may leave their state's component. Return whether there were any."""
    changed = False
    for state in range(component.size):
        for pair in range(first_pair[state], first_pair[state + 1]):
            for k in range(starts[pair], stops[pair] if enabled[pair] else starts[pair]):
                if component[columns[k]] != component[state]:
                    enabled[pair], changed = False, True
    return changed
