"""Times every kind of work through the command, Python and the export, on an idle Linux machine.

python -m tools.speed.interfaces --data=FOLDER --output=interfaces.json [--rows=embedder,span] [--interfaces=python]

The same command resumes a run that was stopped. It needs the extra `onnx`.
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from absl import app, flags, logging

from bert_zoo import console
from bert_zoo.errors import UserError, suggest
from bert_zoo.fileio import files
from bert_zoo.runs import output_file
from tools.speed import race, tables
from tools.speed.interfaces import contenders, works

FORMAT_VERSION = 1

_DATA = flags.DEFINE_string("data", None, "Holds own/, questions/ and search/.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "A JSON file for every round's time.", required=True)
_ROWS = flags.DEFINE_list("rows", list(works.WORKS), "The works to time.")
_INTERFACES = flags.DEFINE_list("interfaces", list(works.INTERFACES), "The interfaces to time.")
_ROUNDS = flags.DEFINE_integer("rounds", 3, "Timed rounds. A command is run only once.", lower_bound=1)


def chosen_cells() -> Iterator[tuple[str, str, str]]:
    """The work, the input and the interface of each cell that the flags ask for."""
    for flag, known in ((_ROWS, list(works.WORKS)), (_INTERFACES, list(works.INTERFACES))):
        for name in set(flag.value).difference(known):
            raise UserError(f"--{flag.name}: there is no '{name}'. {suggest(name, known)}")
    for name in _ROWS.value:
        work = works.WORKS[name]
        for input in work.inputs:
            for interface in work.interfaces:
                if interface in _INTERFACES.value and (interface != "command" or input in work.command_inputs):
                    yield name, input, interface


def resumed(output: Path) -> dict[str, Any]:
    """The results so far. A file that this command did not write on such a machine is refused."""
    header = {"format_version": FORMAT_VERSION, "table": "interfaces", **race.machine()}
    if not output.exists():
        return header | {"rows": {}}
    stored = files.read_json(output)
    if not isinstance(stored, dict) or any(stored.get(key) != value for key, value in header.items()):
        raise UserError(f"{output}: it holds no run of this table on this kind of machine. Choose another --output.")
    return stored


def time_cell(races: race.Races, work: str, input: str, interface: str, scratch: Path) -> dict[str, Any]:
    """Each contender's times. Ours come first, and a peer's say whether it gave the `same_answers`."""
    requests = works.requests(works.WORKS[work], input, Path(str(_DATA.value)))
    entrants = contenders.of(work, interface, requests, scratch)
    if interface == "command":
        found = races.run(entrants, rounds=1, warm_up=False)
    else:
        found = races.run(entrants, _ROUNDS.value)
    ours = found.pop(entrants[0].name)
    for timings in found.values():
        timings["same_answers"] = contenders.are_same(timings["answers"], ours["answers"])
    stored = ("seconds", "cpu_seconds", "compile_seconds", "same_answers")
    return {name: {key: each[key] for key in stored if key in each} for name, each in {"ours": ours, **found}.items()}


def run(scratch: Path) -> None:
    """Times each cell that the output lacks, and stores the results after each."""
    cells = list(chosen_cells())
    output = output_file.claim(str(_OUTPUT.value), overwrite=True)
    results = resumed(output)
    output.parent.mkdir(parents=True, exist_ok=True)
    with output.with_suffix(".log").open("a") as log, race.Races(log) as races:
        for work, input, interface in cells:
            row = results["rows"].setdefault(work, {}).setdefault(input, {})
            if interface not in row:
                row[interface] = time_cell(races, work, input, interface, scratch)
                files.write_json(output, results, compact=True)
                print(f"{work}, {input}, {interface}: {tables.against_fastest(row[interface])}", file=sys.stderr)
    print(console.table(tables.interfaces(results)))


def main(_: list[str]) -> None:
    logging.set_verbosity(logging.WARNING)  # or each request to the hub is shown
    try:
        with tempfile.TemporaryDirectory() as scratch:
            run(Path(scratch))
    except (UserError, FileNotFoundError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    app.run(main)
