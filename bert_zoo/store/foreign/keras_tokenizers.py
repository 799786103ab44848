"""The tokenizer of a KerasHub preset, in and out."""

from typing import Any, NamedTuple

from bert_zoo.errors import UserError, shorten
from bert_zoo.fileio import files
from bert_zoo.fileio.text_file import TextFile
from bert_zoo.store.foreign.hub import ModelFiles
from bert_zoo.store.stored_model import ModelCard
from bert_zoo.tokenization import bpe, tokenizer_files
from bert_zoo.tokenization.bpe import BytePair
from bert_zoo.tokenization.sentence_piece import SentencePiece
from bert_zoo.tokenization.tokenizer import Tokenizer
from bert_zoo.tokenization.wordpiece import WordPiece

_CONFIG = "tokenizer.json"
_ASSETS = "assets/tokenizer"
_WORDPIECE_CLASSES = ("BertTokenizer", "DistilBertTokenizer", "ElectraTokenizer")
# Arguments whose other values we cannot follow.
_REQUIRED = {"split": True, "split_on_cjk": True, "suffix_indicator": "##", "oov_token": "[UNK]"}


class SavedLayer(NamedTuple):
    """A layer as Keras saves it: the name of its class, and the arguments that build it."""

    class_name: str
    arguments: dict[str, Any]


def read_layer(model: ModelFiles, name: str) -> SavedLayer:
    """The layer in one of a preset's JSON files."""
    saved = files.read_json(model.folder / name)
    if not isinstance(saved.get("class_name"), str) or not isinstance(saved.get("config"), dict):
        raise UserError(f"{model.source}: {name} is not a saved Keras layer. Save the preset again.")
    return SavedLayer(saved["class_name"], saved["config"])


def read(model: ModelFiles) -> Tokenizer:
    """Our tokenizer with the preset's vocabulary and casing."""
    model.fetch([_CONFIG, f"{_ASSETS}/*"])
    if not (model.folder / _CONFIG).is_file():
        raise UserError(f"{model.source}: the preset has no tokenizer. Add it with `tokenizer.save_to_preset`.")
    class_name, arguments = read_layer(model, _CONFIG)
    for key, required in _REQUIRED.items():
        if arguments.get(key, required) != required:
            raise _unsupported(model, f"{key}={shorten(arguments[key])}")
    assets = model.folder / _ASSETS
    if class_name in _WORDPIECE_CLASSES:
        lower_case, strip_accents = bool(arguments.get("lowercase")), bool(arguments.get("strip_accents"))
        return WordPiece.read(assets / "vocabulary.txt", lower_case, strip_accents)
    if class_name == "RobertaTokenizer":
        vocabulary = files.read_json(assets / "vocabulary.json")
        merges = bpe.parse_merges(TextFile(assets / "merges.txt").lines())
        return BytePair(vocabulary, merges, model.source, add_prefix_space=bool(arguments.get("add_prefix_space")))
    if class_name == "XLMRobertaTokenizer":
        model_file = files.existing_file(assets / "vocabulary.spm").read_bytes()
        return SentencePiece.from_xlm_roberta_model(model_file, model.source)
    raise _unsupported(model, f"the class {shorten(class_name)}")


def _unsupported(model: ModelFiles, what: str) -> UserError:
    return UserError(f"{model.source}: a KerasHub tokenizer with {what} is not supported. Choose another preset.")


def can_write(card: ModelCard) -> bool:
    """Whether the tokenizer is the one that KerasHub has for the card's family, with no options that it lacks."""
    if card.family.name == "xlm-roberta":
        return isinstance(card.tokenizer, SentencePiece)
    usual_type = BytePair if card.family.name == "roberta" else WordPiece
    return isinstance(card.tokenizer, usual_type) and tokenizer_files.is_plain(card.tokenizer)


def to_keras(tokenizer: Tokenizer, keras_class: Any) -> Any:
    """A KerasHub tokenizer of this class with the same vocabulary."""
    if isinstance(tokenizer, BytePair):
        return keras_class(dict(tokenizer.ids), [" ".join(merge) for merge in tokenizer.merges])
    if isinstance(tokenizer, SentencePiece):
        return keras_class(tokenizer.to_xlm_roberta_model())
    assert isinstance(tokenizer, WordPiece)
    # Its table refuses a repeated or an empty entry. Text never yields those, so they may have any name.
    tokens = [f"[spare{token_id}]" for token_id in range(len(tokenizer.tokens))]
    for token, token_id in tokenizer.ids.items():
        if token:
            tokens[token_id] = token
    return keras_class(tokens, lowercase=tokenizer.lower_case, strip_accents=tokenizer.strip_accents)
