"""Opens whatever a user gives as a model to use: an export, or a stored model of any format."""

from bert_zoo.inference import export_folder
from bert_zoo.inference.exported_model import ExportedModel
from bert_zoo.inference.loaded_model import LoadedModel
from bert_zoo.inference.usable_model import UsableModel
from bert_zoo.settings.commands import LongText, Precision


def open_model(
    source: str,
    precision: Precision = "auto",
    max_length: int | None = None,
    lower_case: bool | None = None,
    long_text: LongText | None = None,
) -> UsableModel:
    """Of a folder of versions, this is the highest. The arguments are those of `LoadedModel`."""
    version = export_folder.named_by(source)
    if version is None:
        return LoadedModel(source, precision, max_length, lower_case, long_text)
    return ExportedModel(
        version, precision=precision, max_length=max_length, lower_case=lower_case, long_text=long_text
    )


def with_weights(model: UsableModel, user: str) -> LoadedModel:
    """The model, for a command or a method, `user`, that cannot work with an export."""
    if not isinstance(model, LoadedModel):
        raise export_folder.has_no_weights(model.source, user)
    return model
