"""Runs `ShardWriter` as an Apache Beam pipeline. It needs the extra `beam`."""

import shlex
from typing import Any

from bert_zoo.corpus.sharding import FileGroup, ShardWriter
from bert_zoo.errors import UserError, some
from bert_zoo.settings.commands import DataSettings


def empty_pipeline(settings: DataSettings) -> Any:
    """A pipeline with no steps yet, whose runner and options have been checked."""
    try:
        import apache_beam as beam
        from apache_beam.options.pipeline_options import PipelineOptions
    except ImportError:
        raise UserError(
            "--runner needs Apache Beam. Install the extra `beam`, as in `pip install '.[beam]'`."
        ) from None
    runner = settings.runner
    if str(runner).lower() in ("direct", "directrunner"):
        runner = "FnApiRunner"  # Beam's DirectRunner would first try to download a binary of its Prism runner
    try:
        flags = shlex.split(settings.beam_options or "")
        options = PipelineOptions(flags, runner=runner)
        _check_known(flags, set(PipelineOptions([]).get_all_options()))
        return beam.Pipeline(options=options)
    except SystemExit:  # from Beam's argument parser
        cause = "a value has the wrong type"
    except (ValueError, ImportError) as error:
        cause = " ".join(str(error).split())[:300]
    raise UserError(f"--runner={settings.runner}: Beam refuses it or its --beam_options ({cause}).")


def _check_known(flags: list[str], known: set[str]) -> None:
    """Beam itself ignores a misspelt option. It stores some under their plural, and some without their `no_`."""
    names = [flag.partition("=")[0].removeprefix("--") for flag in flags if flag.startswith("--")]
    unknown = [name for name in names if known.isdisjoint({name, f"{name}s", name.removeprefix("no_")})]
    if unknown:
        raise ValueError(f"it has no option {some(unknown)}")


def run(pipeline: Any, writer: ShardWriter, groups: list[FileGroup]) -> None:
    """Reads the groups of files side by side, and spreads their chunks over the runner's workers."""
    import apache_beam as beam

    try:
        with pipeline as root:
            chunks = root | "List" >> beam.Create(groups) | "Read" >> beam.FlatMap(writer.chunks)
            chunks | "Spread" >> beam.Reshuffle() | "Write" >> beam.Map(writer.write)
    except Exception as error:  # each runner wraps a worker's error in its own way
        lines = str(error).strip().splitlines() or [repr(error)]
        cause = next((line for line in reversed(lines) if "UserError" in line), lines[-1])
        raise UserError(f"The Beam pipeline failed: {cause[:400]} The same command goes on from its shards.") from None
