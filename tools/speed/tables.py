"""The benchmark's tables. A ratio is taken within each round; its spread is the least and the most of the rounds."""

import statistics
from collections.abc import Mapping
from typing import Any

Results = Mapping[str, Any]  # the contents of one results file
Timings = Mapping[str, Any]  # one contender's entry in one row

# The titles of the rows that are reported as "so many times as fast", and as "so many times the time".
_SPEED_TITLES = {
    "sflm": "SFLM step, DistilRoBERTa",
    "sflm_untuned": "the same",
    "finetune_tnews": "Fine-tuning, TNEWS",
    "finetune_sst2": "Fine-tuning, SST-2",
    "finetune_distilbert": "Fine-tuning DistilBERT, SST-2",
    "finetune_mpnet": "Fine-tuning MPNet, SST-2",
    "finetune_modernbert": "Fine-tuning ModernBERT, SST-2",
    "pretrain": "Pre-training",
    "serve_1": "Export, batch 1",
    "serve_32": "Export, batch 32",
    "serve_1_stock": "Export, batch 1, peers on stock settings",
    "serve_32_stock": "Export, batch 32, peers on stock settings",
    "data": "`data` on 11 MB, whole command",
    "data_loaded": "the same, once TensorFlow is loaded",
}
_TIME_TITLES = {"rnn_in": "RNN-IN pre-training step", "predict": "`predict` on one row, whole command"}
_WORK_TITLES = {
    "fill_mask": "`fill_mask`",
    "retrieval": "`evaluate --retrieval`",
    "explain": "`predict --explain`",
    "serve": "`serve`, over HTTP",
}
_SERVING_PEERS = ("ONNX Runtime, int8", "OpenVINO, int8")


def headlines(*runs: Results) -> list[list[str]]:
    """A table, header first, that sets each row against its best peer."""
    table = [["Work", "Against", "Ours"]]
    for results in runs:
        for key, row in results["rows"].items():
            if key in (*_SPEED_TITLES, *_TIME_TITLES, "sflm_memory"):
                table.append(_headline(key, row))
    return table


def contenders(*runs: Results) -> list[list[str]]:
    """A table, header first, with a line for every contender of every row."""
    table = [
        ["Row", "Contender", "ms a step", "Against ours", "Compile (s)", "Peak MB", "Share of peak", "Input pipeline"]
    ]
    for results in runs:
        for key, row in results["rows"].items():
            for name, timings in row.items():
                seconds = statistics.median(timings["seconds"])
                table.append(
                    [
                        key if name == "ours" else "",
                        name,
                        f"{1000 * seconds:,.0f}",
                        "" if name == "ours" else _ratio_text(timings, row["ours"]),
                        f"{timings['compile_seconds']:.0f}",
                        f"{timings['peak_mb']:,}",
                        _share_of_peak(timings, seconds, results.get("peak_flops")),
                        f"{seconds / timings['feeding_seconds']:,.0f}×" if "feeding_seconds" in timings else "",
                    ]
                )
    return table


def serving(results: Results) -> list[list[str]]:
    """A table, header first, of one run of `tools.speed.serving`. A speed is set against the faster peer in int8."""
    table = [["Served by", "MB", "Accuracy", "1 row, ms", "Speed", "32 rows, ms", "Speed"]]
    for name, scored in results["rows"]["32"].items():
        line = [name, str(scored["size_mb"]), f"{100 * scored['accuracy']:.1f}"]
        for row in results["rows"].values():
            peer = _fastest({name: row[name] for name in _SERVING_PEERS if name in row}, row["ours"])
            line.append(f"{1000 * statistics.median(row[name]['seconds']):.1f}")
            line.append("" if name == peer else _ratio_text(row[peer], row[name]))
        table.append(line)
    return table


def loading(results: Results) -> list[list[str]]:
    """A table, header first, of what int8 costs in the same run. Labels are set against our float32 export's."""
    table = [["Served by", "Labels changed", "Seconds to the first answer", "Peak MB by then"]]
    for name, scored in results["rows"]["32"].items():
        start = [f"{scored['load_seconds']:.1f}", f"{scored['load_peak_mb']:,}"] if "load_seconds" in scored else None
        table.append([name, "" if name == "ours" else f"{scored['changed']:.1%}", *(start or ["", ""])])
    return table


def interfaces(results: Results) -> list[list[str]]:
    """A table, header first, of one run of `tools.speed.interfaces`."""
    table = [["Work", "Input", "Command", "Python", "Export"]]
    for work, by_input in results["rows"].items():
        title = _WORK_TITLES.get(work, work)
        for input, row in by_input.items():
            cells = (against_fastest(row[name]) if name in row else "" for name in ("command", "python", "export"))
            table.append([title, input, *cells])
            title = ""
    return table


def against_fastest(cell: Mapping[str, Timings]) -> str:
    """Our time for a request, and how many times as fast as the fastest peer that is, if their answers are ours."""
    ours, peers = cell["ours"], {name: timings for name, timings in cell.items() if name != "ours"}
    seconds = statistics.median(ours["seconds"])
    time = f"{seconds:.1f} s" if seconds >= 1 else f"{1000 * seconds:.0f} ms"
    if not peers:
        return time
    if not all(timings["same_answers"] for timings in peers.values()):
        return f"{time}, but the answers differ"
    return f"{time}, {statistics.median(_ratios(peers[_fastest(peers, ours)], ours)):.2f}×"


def _fastest(peers: Mapping[str, Timings], ours: Timings) -> str:
    return min(peers, key=lambda name: statistics.median(_ratios(peers[name], ours)))


def _headline(key: str, row: Mapping[str, Timings]) -> list[str]:
    ours = row["ours"]
    peers = {name: timings for name, timings in row.items() if name != "ours"}
    if key == "sflm_memory":
        leanest = min(peers, key=lambda name: peers[name]["peak_mb"])
        ratio = ours["peak_mb"] / peers[leanest]["peak_mb"]
        return ["SFLM step, RoBERTa-base", leanest, f"{ratio:.2f}× the memory"]
    fastest = _fastest(peers, ours)
    if key in _TIME_TITLES:
        return [_TIME_TITLES[key], fastest, f"{_ratio_text(ours, peers[fastest])} the time"]
    return [_SPEED_TITLES[key], fastest, f"{_ratio_text(peers[fastest], ours)} as fast"]


def _share_of_peak(timings: Timings, seconds: float, peak_flops: float | None) -> str:
    if not peak_flops or "flops" not in timings:
        return ""
    return f"{timings['flops'] / seconds / peak_flops:.0%}"


def _ratios(numerator: Timings, denominator: Timings) -> list[float]:
    """One contender's time over another's, in each round."""
    return [top / bottom for top, bottom in zip(numerator["seconds"], denominator["seconds"], strict=True)]


def _ratio_text(numerator: Timings, denominator: Timings) -> str:
    ratios = _ratios(numerator, denominator)
    return f"{statistics.median(ratios):.2f}× ({min(ratios):.2f}–{max(ratios):.2f})"
