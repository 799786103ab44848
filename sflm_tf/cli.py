"""The commands of `sflm`."""

from collections.abc import Sequence

from bert_zoo.cli import app


def main(argv: Sequence[str] | None = None) -> int:
    return app.main("sflm", "Few-shot self-training. This release has no commands for it.", (), argv)
