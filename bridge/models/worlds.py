"""Ready-made problems on maps."""

from collections.abc import Iterator, Mapping
from typing import Any

from bridge.core.errors import ModelError
from bridge.finite.mdp import MDP

Cell = tuple[int, int]

MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
HEADINGS = {"north": (-1, 0), "east": (0, 1), "south": (1, 0), "west": (0, -1)}
PRESETS: dict[int, tuple[str, dict[str, Any]]] = {
    1: ("S... .X.. ...X ...G", {"success": 0.7, "step": -0.01, "payoffs": {"G": 1, "X": -1}, "ends": "GX"}),
    2: ("S... .X.. ..X. ...G", {"success": 0.9, "step": -1.0, "payoffs": {"G": 10, "X": -10}, "ends": "G"}),
}
ROOM = "S..#.. .#.#.. .#.... .###.# .....G"


def grid_world(
    layout: str | int = 1,
    success: float | None = None,
    step: float | None = None,
    payoffs: Mapping[str, float] | None = None,
    ends: str | None = None,
    discount: float = 0.9,
) -> MDP:
    """A text map, or preset 1 or 2. States are ``(row, column)``, and actions up, down, left and right.

    On the map, whose rows are parted by white space, ``#`` is a wall and ``S`` a start. A move goes as meant with the
    chance ``success``, and otherwise any of the other three ways; into a wall or off the map it stays. It pays the
    ``payoffs`` of the letter that it arrives on, or else ``step``. The letters in ``ends`` end the episode. What is not
    given is as in the preset, and for a map of your own as in preset 1.
    """
    if not isinstance(layout, str) and layout not in PRESETS:
        raise ModelError(f"layout must be a text map, or one of the presets {list(PRESETS)}, but is {layout!r}.")
    text, usual = (layout, PRESETS[1][1]) if isinstance(layout, str) else PRESETS[layout]
    given: dict[str, Any] = {"success": success, "step": step, "payoffs": payoffs, "ends": ends}
    rules, cells = usual | {name: value for name, value in given.items() if value is not None}, _read_map(text)

    def rows() -> Iterator[tuple[Any, ...]]:
        for cell in cells:
            for action in MOVES:
                for way, move in MOVES.items():
                    chance, target = (
                        rules["success"] if way == action else (1 - rules["success"]) / 3,
                        _ahead(cell, move, cells),
                    )
                    yield cell, action, target, chance, rules["payoffs"].get(cells[target], rules["step"])

    goal = [cell for cell, letter in cells.items() if letter in rules["ends"]]
    return MDP.from_transitions(
        rows(), states=list(cells), discount=discount, goal=goal or None, initial=_starts(cells)
    )


def robot(
    layout: str = ROOM,
    success: float = 0.8,
    goal: float = 10.0,
    collision: float = -5.0,
    step: float = -0.1,
    discount: float = 0.95,
) -> MDP:
    """A robot at ``(x, y, heading)`` on a text map, with y counting rows.

    It starts on ``S`` facing east, and ends on ``G``.

    It goes forward, or turns left or right, with the chance ``success``, and otherwise stays as it is. A step pays
    ``goal`` if it arrives there, ``collision`` if it runs into a wall, and otherwise ``step``.
    """
    cells, headings = _read_map(layout), list(HEADINGS)

    def rows() -> Iterator[tuple[Any, ...]]:
        for y, x in cells:
            for index, heading in enumerate(headings):
                pose, (row, column) = (x, y, heading), _ahead((y, x), HEADINGS[heading], cells)
                paid = collision if (row, column) == (y, x) else goal if cells[row, column] == "G" else step
                yield pose, "forward", (column, row, heading), success, paid
                yield pose, "left", (x, y, headings[index - 1]), success, step
                yield pose, "right", (x, y, headings[(index + 1) % 4]), success, step
                yield from ((pose, action, pose, 1 - success, step) for action in ("forward", "left", "right"))

    ends = [(x, y, heading) for (y, x), letter in cells.items() if letter == "G" for heading in headings]
    initial = {(x, y, "east"): chance for (y, x), chance in _starts(cells).items()}
    return MDP.from_transitions(rows(), discount=discount, goal=ends or None, initial=initial)


def _read_map(text: str) -> dict[Cell, str]:
    lines = text.split()
    if len({len(line) for line in lines}) != 1 or not text.replace("#", "").strip():
        raise ModelError(
            "A map needs rows of one length, parted by white space, with at least one cell that is no wall."
        )
    return {
        (row, column): letter for row, line in enumerate(lines) for column, letter in enumerate(line) if letter != "#"
    }


def _ahead(cell: Cell, move: Cell, cells: Mapping[Cell, str]) -> Cell:
    target = cell[0] + move[0], cell[1] + move[1]
    return target if target in cells else cell


def _starts(cells: Mapping[Cell, str]) -> dict[Cell, float]:
    starts = [cell for cell, letter in cells.items() if letter == "S"] or list(cells)[:1]
    return dict.fromkeys(starts, 1 / len(starts))
