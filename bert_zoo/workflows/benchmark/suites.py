"""A suite is a YAML file that lists a benchmark's tasks, their recipes and how their scores add up."""

import dataclasses
import statistics
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from bert_zoo.errors import UserError, suggest
from bert_zoo.settings import config_files, schema
from bert_zoo.settings.schema import REQUIRED, setting

Leaderboard = Literal["glue", "clue"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Entry:
    """What a suite says about one of its tasks."""

    settings: dict[str, Any] = dataclasses.field(default_factory=dict)  # of `finetune`; they win over the suite's
    metrics: tuple[str, ...] = setting((), "Those whose mean is the task's score. Default: the task's own.")
    model_of: str | None = setting(None, "The task whose model answers this one's tests.")
    counts: bool = setting(True, "Whether it is part of the overall score.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Suite:
    """A benchmark, as its YAML file describes it."""

    description: str = ""
    format: Leaderboard = setting(REQUIRED, "Of the predictions in the zip.")
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)  # of `finetune`, for every task
    tasks: dict[str, Entry] = setting(REQUIRED)

    def chosen(self, names: Sequence[str]) -> list[str]:
        """The full names of the tasks that `--tasks` asks for, and of those whose models they need. None means all."""
        if not names:
            return list(self.tasks)
        wanted = {self._full_name(name) for name in names}
        models_needed = {self.tasks[name].model_of for name in wanted}
        return [name for name in self.tasks if name in wanted or name in models_needed]

    def overall(self, scores: Mapping[str, float]) -> dict[str, float] | None:
        """The plain mean of the tasks that count, and how many of them have a score. None if none has."""
        counting = [name for name, entry in self.tasks.items() if entry.counts]
        counted_scores = [scores[name] for name in counting if name in scores]
        if not counted_scores:
            return None
        return {"score": statistics.mean(counted_scores), "tasks": len(counted_scores), "of": len(counting)}

    def _full_name(self, name: str) -> str:
        """A task may be named without its `glue/`, and in capitals."""
        full_names = {}
        for full_name in self.tasks:
            full_names[full_name] = full_name
            full_names[full_name.rpartition("/")[2]] = full_name
        for spelling in (name, name.lower()):
            if spelling in full_names:
                return full_names[spelling]
        raise UserError(f"--tasks: the suite has no task '{name}'. {suggest(name, self.tasks)}")


def load(name: str) -> Suite:
    """A shipped suite by its name, or the one in a YAML file."""
    path = config_files.find("suites", name)
    suite = schema.build(Suite, config_files.read_extended("suites", path), str(path))
    for task, entry in suite.tasks.items():
        if entry.model_of and entry.model_of not in suite.tasks:
            raise UserError(f"{path}: {task} takes the model of '{entry.model_of}', which is not in the suite.")
    return suite
