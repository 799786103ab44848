"""Stores a folder whose ledger two jobs changed at once: `python -m tools.make_ledger_fixtures FOLDER`."""

import shutil
import sys
import tempfile
from pathlib import Path

from bert_zoo.fileio import files, output_folder


def main(folder: Path) -> None:
    """Each job works in a copy, and so does not see the other's changes until the copies are put together."""
    _work(folder, writes=["both.txt", "dropped.txt"], removes=[])
    with tempfile.TemporaryDirectory() as other:
        shutil.copytree(folder, other, dirs_exist_ok=True)
        _work(folder, writes=["runs/a.txt"], removes=["dropped.txt"])
        _work(Path(other), writes=["runs/b.txt"], removes=[])
        shutil.copytree(other, folder, dirs_exist_ok=True)


def _work(folder: Path, writes: list[str], removes: list[str]) -> None:
    output = output_folder.join(folder, "compare")
    with output.held(shared=True):
        output.start()
        for name in writes:
            files.write_text(output.path / name, f"{name}\n")
        for name in removes:
            files.remove(output.path / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
