"""A foreign model's files, in a folder or on the Hugging Face hub."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from bert_zoo.errors import UserError
from bert_zoo.fileio import files
from bert_zoo.fileio.paths import locate

SCHEME = "hf://"

_CONFIG = "config.json"  # every model that opens has one


@dataclasses.dataclass(frozen=True)
class ModelFiles:
    """A reader fetches the files that it needs as it goes, so that a model is refused before its weights are fetched.

    Attributes:
        source: What the user called the model.
        folder: Where its files lie, once they have been fetched.
    """

    source: str
    folder: Path

    def fetch(self, patterns: Iterable[str], show_progress: bool = False) -> None:
        """Downloads the files that match, if the model is on the hub. One that is not here then does not exist."""
        if self.source.startswith(SCHEME):
            _download(self, list(patterns), show_progress)

    def optional_json(self, name: str) -> dict[str, Any]:
        """The object in one of its JSON files, or an empty one if there is no such file."""
        path = self.folder / name
        return files.read_json(path) if path.is_file() else {}


def open_repository(source: str, patterns: Iterable[str]) -> ModelFiles:
    """The model `hf://org/name` or `hf://org/name@revision`, with its config and the files that match `patterns`."""
    import huggingface_hub

    name, revision = _name_and_revision(source)
    with _as_user_errors(source):
        config = huggingface_hub.hf_hub_download(name, _CONFIG, revision=revision, tqdm_class=_hidden_progress())
    model = ModelFiles(source, locate(str(config)).parent)
    model.fetch(patterns)
    return model


def _download(model: ModelFiles, patterns: list[str], show_progress: bool) -> None:
    import huggingface_hub
    from huggingface_hub import utils

    name, _ = _name_and_revision(model.source)
    commit = model.folder.name  # all files come from one commit, even if the branch moves
    is_cached = any(any(model.folder.glob(pattern)) for pattern in patterns)
    progress = None if show_progress and not is_cached else _hidden_progress()
    with _as_user_errors(model.source):
        huggingface_hub.snapshot_download(name, revision=commit, allow_patterns=patterns, tqdm_class=progress)
        # If it cannot list the repository, that function settles for whatever is in the cache, and says nothing.
        for file in utils.filter_repo_objects(_file_names(name, commit), allow_patterns=patterns):
            if not (model.folder / file).is_file():
                huggingface_hub.hf_hub_download(name, file, revision=commit, tqdm_class=progress)


def _file_names(name: str, commit: str) -> list[str]:
    """All files of a repository. The listing is cached with a download, so a model that has opened needs no network."""
    import huggingface_hub

    try:
        return [file.path for file in huggingface_hub.get_cached_repo_tree(name, revision=commit)]
    except huggingface_hub.errors.CachedRepoTreeNotFoundError:
        return huggingface_hub.list_repo_files(name, revision=commit)


def _name_and_revision(source: str) -> tuple[str, str | None]:
    name, _, revision = source.removeprefix(SCHEME).partition("@")
    return name, revision or None


def _hidden_progress() -> Any:
    """A class of progress bar that shows nothing."""
    from huggingface_hub import utils

    class HiddenProgress(utils.tqdm):
        def __init__(self, *arguments: Any, **keywords: Any) -> None:
            super().__init__(*arguments, **keywords | {"disable": True})

    return HiddenProgress


@contextlib.contextmanager
def _as_user_errors(source: str) -> Iterator[None]:
    from huggingface_hub import errors

    try:
        yield
    except errors.HFValidationError:
        raise UserError(f"{source}: expected hf://org/name.") from None
    except errors.GatedRepoError:
        raise UserError(
            f"{source}: the model is gated. Ask for access on its page of the hub, and set HF_TOKEN to a token of the "
            "account that has it."
        ) from None
    except errors.RevisionNotFoundError:
        raise UserError(f"{source}: the model has no such branch, tag or commit.") from None
    except errors.RepositoryNotFoundError:
        raise UserError(f"{source}: the hub has no such model, or it is private (set HF_TOKEN).") from None
    except errors.RemoteEntryNotFoundError:
        raise UserError(f"{source}: the hub has no {_CONFIG} under that name, so it is no model that opens.") from None
    except Exception as error:  # the hub's HTTP client, and so its errors, differ between releases
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise UserError(
            f"{source}: could not be fetched from the Hugging Face hub ({cause}). "
            "Check the name and the connection, or pass a downloaded folder."
        ) from None
