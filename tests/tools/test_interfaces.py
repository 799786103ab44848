"""The table of interfaces, and what `tools.speed.serving` adds to the race: no peer is needed for these."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

from tools.speed import race, tables
from tools.speed.interfaces import contenders, works


def timings(*seconds, **notes):
    return {"seconds": list(seconds), **notes}


def test_the_peers_telemetry_is_off_before_any_module_of_the_benchmark_runs(tmp_path):
    (tmp_path / "openvino_telemetry.py").write_text("print('reported')")
    code = "import os, tools.speed; print(os.environ['ORT_DISABLE_TELEMETRY']); import openvino_telemetry"
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}:{tables.__file__.rsplit('/', 3)[0]}"}
    environment["ORT_DISABLE_TELEMETRY"] = "0"
    ended = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert ended.stdout == "1\n"
    assert "ModuleNotFoundError" in ended.stderr


def test_a_kept_process_does_one_job_after_another_and_a_command_needs_no_warm_up(tmp_path):
    (tmp_path / "requests.json").write_text('[[["a text"]]]')

    def contender(answer):
        code = f"import os; print(os.getppid(), file=open({str(tmp_path / 'parents')!r}, 'a')); print({answer!r})"
        job = {"work": "command", "steps": 1, "requests": str(tmp_path / "requests.json")}
        return race.Contender("one", sys.executable, "interfaces.ours", job | {"line": [sys.executable, "-c", code]})

    with (tmp_path / "log").open("w") as log, race.Races(log) as races:
        first = races.run([contender('{"label": "a", "probabilities": {"a": 0.75, "b": 0.25}}')], 2)["one"]
        second = races.run([contender("[0.5, 0.5]")], 1, warm_up=False)["one"]
    assert (first["answers"], second["answers"]) == ([[0.75, 0.25]], [[0.5, 0.5]])
    assert [seconds > 0 for seconds in first["cpu_seconds"] + second["cpu_seconds"]] == [True] * 3
    parents = (tmp_path / "parents").read_text().split()
    assert parents == parents[:1] * 4


def test_a_workers_peak_memory_is_not_that_of_the_process_that_started_it():
    held = np.ones(300_000_000, np.uint8)
    code = "from tools.speed import worker; print(worker.peak_mb())"
    assert 5 < int(subprocess.check_output([sys.executable, "-c", code])) < held.size / 2e6


def test_answers_are_the_same_only_up_to_rounding():
    answers = [[0.25, 0.75], [[0, 3, "PER"]], "Rome"]
    assert contenders.are_same(answers, [[0.2501, 0.7499], *answers[1:]])
    for other in ([[0.26, 0.74], *answers[1:]], [answers[0], [], "Rome"], [*answers[:2], "Paris"], answers[:2]):
        assert not contenders.are_same(answers, other)


def test_a_cell_is_set_against_its_fastest_peer_unless_an_answer_differs():
    peers = {"slow": timings(0.08, 0.08, same_answers=True), "fast": timings(0.01, 0.01, same_answers=True)}
    row = {
        "python": {"ours": timings(0.02, 0.02), **peers},
        "export": {"ours": timings(0.02), "peer": timings(0.04, same_answers=False)},
    }
    results = {"rows": {"span": {"one row": row, "32 rows": {"command": {"ours": timings(6.0)}}}}}
    assert tables.interfaces(results)[1:] == [
        ["span", "one row", "", "20 ms, 0.50×", "20 ms, but the answers differ"],
        ["", "32 rows", "6.0 s", "", ""],
    ]


def test_serving_is_set_against_the_faster_int8_peer_for_each_size():
    def row(onnx_runtime, openvino):
        seconds = {"ours": 0.02, "ONNX Runtime, int8": onnx_runtime, "OpenVINO, int8": openvino}
        return {name: timings(each, size_mb=1, accuracy=0.9, changed=0.0125) for name, each in seconds.items()}

    results = {"rows": {"1": row(0.01, 0.03), "32": row(0.08, 0.04)}}
    results["rows"]["32"]["ours"] |= {"load_seconds": 2.5, "load_peak_mb": 1300}
    assert [cell.partition("×")[0] for cell in tables.serving(results)[1][4::2]] == ["0.50", "2.00"]
    assert tables.loading(results)[1:3] == [["ours", "", "2.5", "1,300"], ["ONNX Runtime, int8", "1.2%", "", ""]]


def test_a_finished_table_is_not_timed_again_and_another_file_is_left_alone(tmp_path):
    def run(*flags):
        line = [sys.executable, "-m", "tools.speed.interfaces", f"--data={tmp_path}", f"--output={output}", *flags]
        return subprocess.run(line, capture_output=True, text=True)

    output = tmp_path / "interfaces.json"
    output.write_text('{"mine": 1}')
    assert "holds no run of this table" in run().stderr
    assert output.read_text() == '{"mine": 1}'
    assert "--rows: there is no 'spam'" in run("--rows=spam").stderr

    rows = {"explain": {"one row": {"python": {"ours": timings(0.25)}}}}
    output.write_text(json.dumps({"format_version": 1, "table": "interfaces", **race.machine(), "rows": rows}))
    assert "250 ms" in run("--rows=explain", "--interfaces=python").stdout


@pytest.mark.exhaustive
@pytest.mark.parametrize("work", [name for name in works.WORKS if name != "explain"])
def test_the_peers_give_our_answers(work, real, tmp_path):
    pytest.importorskip("onnxruntime")
    flags = [f"--data={real / 'data'}", f"--output={tmp_path / 'out.json'}", f"--rows={work}", "--rounds=1"]
    printed = subprocess.check_output([sys.executable, "-m", "tools.speed.interfaces", *flags], text=True)
    assert "×" in printed
    assert "differ" not in printed
