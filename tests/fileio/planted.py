"""Plants a user's files in and around a command's output, to check afterwards that they are whole."""

from bert_zoo.fileio import ledger, ledger_file

# Some bear names that a command of ours writes in other places, and some lie in folders that our commands make.
NAMES = (
    "notes.txt",
    ".notes.partial",
    "train.py",
    "checkpoints/mine.index",
    "checkpoints/ckpt-1.index.bak",
    "tensorboard/events.out.tfevents.mine",
    "embedder/notes.txt",
    "models/mine/model.safetensors",
    "runs/mine/zoo.json",
    "encoders/mine.yaml",
    "predictions/mine.tsv",
    "rounds/notes.txt",
)


class Planted:
    """Plants `NAMES` and `more` in `folder`, a note in each sub-folder that is there already, and one beside it."""

    def __init__(self, folder, *more):
        sub_folders = [path for path in folder.rglob("*") if path.is_dir()]
        self.files = {folder / name for name in (*NAMES, *more)}
        self.files |= {sub_folder / "my notes.txt" for sub_folder in sub_folders}
        self.files.add(folder.with_name(f"{folder.name}.notes"))
        for file in self.files:
            assert not file.exists() or file.read_text() == self._text(file)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(self._text(file))

    def _text(self, file):
        return f"The user's {file.name}\n"

    def assert_whole(self):
        lost = [file for file in self.files if not file.is_file() or file.read_text() != self._text(file)]
        assert not lost


def unrecorded(folder):
    """The files in `folder` that its ledger does not list. After a run in a new folder there must be none."""
    found = (path for path in folder.rglob("*") if path.is_file() and not ledger_file.is_ours(path.name))
    return sorted({path.relative_to(folder).as_posix() for path in found} - ledger.read(folder).names(folder))
