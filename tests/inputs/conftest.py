import pytest

from bert_zoo.inputs.examples import ExampleFile
from bert_zoo.settings.commands import FileSettings


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes to a file, and returns its path."""

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return str(path)

    return write


@pytest.fixture
def rows_of():
    """Reads a table, as (*texts, label) for each row, or as its texts if no labels are asked for."""

    def rows_of(source, with_labels=True, texts=None, hints=(), **flags):
        file = ExampleFile(source, FileSettings(**flags), with_labels, texts, hints)
        return [(*row.texts, row.label) if with_labels else row.texts for row in file]

    return rows_of


@pytest.fixture
def read(write, rows_of):
    """Writes a file and reads it back."""
    return lambda name, content, *arguments, **flags: rows_of(write(name, content), *arguments, **flags)
