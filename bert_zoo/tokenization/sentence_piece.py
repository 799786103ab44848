"""SentencePiece's unigram model, as XLM-RoBERTa and DeBERTa-v3 use it, with the ids of Hugging Face's tokenizer."""

import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, Self

import tensorflow as tf
import tensorflow_text
from google.protobuf.message import DecodeError

from bert_zoo.errors import UserError
from bert_zoo.tokenization import strings
from bert_zoo.tokenization.character_map import EMPTY_MAP, CharacterMap
from bert_zoo.tokenization.normalizer import CHARACTER_MAP, Normalizer
from bert_zoo.tokenization.sentence_piece_proto import BYTE, CONTROL, NORMAL, UNIGRAM, UNKNOWN, ModelProto
from bert_zoo.tokenization.strings import CUT, SPACE, Tokens
from bert_zoo.tokenization.tokenizer import NO_EXTRAS, Extras, Tokenizer

MODEL_FILE = "sentencepiece.model"
MARK = "▁"

_XLM_ROBERTA_FIRST_TOKENS = ["<s>", "<pad>", "</s>", "<unk>"]

# The op adds scores in float32, where the order of a sum decides a tie between "a" + "aa" and "aa" + "a". Multiples
# of this step add up exactly, so that ties go the way they do in Hugging Face's float64.
_SCORE_STEP = 2.0**-14


class ScoredPiece(NamedTuple):
    text: str
    score: float  # its log-probability


class SentencePiece(Tokenizer):
    """Marks the start of each word with ▁, and splits each word into the pieces whose scores have the highest sum.

    Args:
        pieces: The vocabulary, in the order of its ids.
        source: Names the vocabulary in messages.
        character_map: A model's `precompiled_charsmap`, which the normalizer's step `character_map` applies.
        split_whitespace: Whether any run of white space parts two words. If not, each single space becomes a ▁.
        extras: Other special tokens, added tokens and clean-up.
    """

    TYPE = "sentencepiece"
    SPECIAL = {"pad": "<pad>", "unk": "<unk>", "cls": "<s>", "sep": "</s>", "mask": "<mask>"}
    FILE_NAMES = (MODEL_FILE,)
    word_start = MARK
    serving_ops = frozenset({"NormalizeUTF8", "SentencepieceOp", "SentencepieceTokenizeWithOffsetsOp"})

    def __init__(
        self,
        pieces: Sequence[ScoredPiece],
        source: str,
        *,
        character_map: bytes = b"",
        split_whitespace: bool = True,
        extras: Extras = NO_EXTRAS,
    ) -> None:
        vocabulary = {piece.text: token_id for token_id, piece in enumerate(pieces)}
        if len(vocabulary) < len(pieces) or "" in vocabulary:
            raise UserError(f"{source}: not a usable vocabulary, as one of its pieces is empty or repeated.")
        try:
            normalizer = Normalizer(extras.normalizer, CharacterMap(character_map) if character_map else None)
        except (ValueError, IndexError):
            raise UserError(f"{source}: the character map of its normalizer is damaged.") from None
        super().__init__(vocabulary, source, extras, normalizer)
        if self.special_tokens["unk"] not in vocabulary:
            raise UserError(f"{source}: not a usable vocabulary, as its unknown token is not one of its pieces.")
        self.pieces = pieces
        self.character_map = character_map
        self.split_whitespace = split_whitespace
        word_model = self._word_model()
        try:
            self._model = strings.shared_resource(
                word_model, lambda: tensorflow_text.SentencepieceTokenizer(word_model)
            )
        except tf.errors.OpError as error:
            raise UserError(f"{source}: SentencePiece refuses its vocabulary ({error.message[-200:]}).") from None
        self.tables.append(self._model)

    @classmethod
    def from_xlm_roberta_model(cls, model_file: bytes, source: str, extras: Extras = NO_EXTRAS) -> Self:
        """The tokenizer of a `sentencepiece.bpe.model`, with the ids that XLM-RoBERTa gives to its pieces."""
        model = _parse(model_file, source)
        is_usual = [piece.type for piece in model.pieces[:3]] == [UNKNOWN, CONTROL, CONTROL]
        if not is_usual or any(piece.type != NORMAL for piece in model.pieces[3:]):
            raise UserError(f"{source}: its SentencePiece model has other special pieces than <unk>, <s> and </s>.")
        pieces = [ScoredPiece(token, 0.0) for token in _XLM_ROBERTA_FIRST_TOKENS]
        pieces += [ScoredPiece(piece.piece, piece.score) for piece in model.pieces[3:]]
        pieces.append(ScoredPiece("<mask>", 0.0))
        character_map = model.normalizer_spec.precompiled_charsmap
        steps = (CHARACTER_MAP,) if character_map else ()
        extras = Extras(extras.special_tokens, extras.added_tokens, steps)
        return cls(pieces, source, character_map=character_map, extras=extras)

    def to_xlm_roberta_model(self) -> bytes:
        """The model file from which `from_xlm_roberta_model` gives this tokenizer again."""
        tokens = list(self.ids)
        has_usual_ids = tokens[:4] == _XLM_ROBERTA_FIRST_TOKENS and tokens[-1] == "<mask>" and not self.added_tokens
        if not has_usual_ids or self.lower_case:
            raise UserError(
                f"{self.source}: its tokenizer has other tokens or another casing than a SentencePiece file of "
                "XLM-RoBERTa can hold. Convert it to the Hugging Face format instead."
            )
        model = ModelProto()
        for token, piece_type in (("<unk>", UNKNOWN), ("<s>", CONTROL), ("</s>", CONTROL)):
            model.pieces.add(piece=token, type=piece_type)
        for piece in self.pieces[4:-1]:
            model.pieces.add(piece=piece.text, score=piece.score)
        model.normalizer_spec.precompiled_charsmap = self.character_map
        return model.SerializeToString()

    @classmethod
    def from_files(cls, settings: Mapping[str, Any], contents: Mapping[str, bytes], source: str) -> Self:
        model = _parse(contents[MODEL_FILE], source)
        return cls(
            [ScoredPiece(piece.piece, piece.score) for piece in model.pieces],
            source,
            character_map=model.normalizer_spec.precompiled_charsmap,
            split_whitespace=settings["split_whitespace"],
            extras=Extras.from_settings(settings),
        )

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"split_whitespace": self.split_whitespace}

    def files(self) -> dict[str, bytes]:
        return {MODEL_FILE: self._model_file}

    def word_ids(self, word: str) -> list[int]:
        """Leaves out a first token that is only the mark, as stands before most Chinese words."""
        ids = super().word_ids(word)
        if len(ids) > 1 and ids[0] == self.ids.get(MARK):
            return ids[1:]
        return ids

    def continuing_ids(self, text: str) -> list[int]:
        marked = self._mark_spaces(self._normalizer(tf.constant([text])))
        return self._encode_marked(marked).ids.values.numpy().tolist()

    @functools.cached_property
    def continuations(self) -> frozenset[int]:
        """The pieces that start with a letter, a digit or a combining mark, and not with ▁ or punctuation."""
        starts_inside_word = tf.strings.regex_full_match(list(self.vocabulary), r"(?s)[\p{L}\p{N}\p{M}].*")
        return frozenset(tf.where(starts_inside_word)[:, 0].numpy().tolist()) - self.special_ids

    @functools.cached_property
    def _model_file(self) -> bytes:
        """A standard SentencePiece model, whose ids are this tokenizer's."""
        model = self._model_with([piece.score for piece in self.pieces])
        model.normalizer_spec.precompiled_charsmap = self.character_map
        return model.SerializeToString()

    def _word_model(self) -> bytes:
        """The model that the op runs. It gets words that are already normalized and marked, and changes nothing."""
        model = self._model_with([round(piece.score / _SCORE_STEP) * _SCORE_STEP for piece in self.pieces])
        model.normalizer_spec.precompiled_charsmap = EMPTY_MAP  # with none at all, the op prints a line about it
        model.normalizer_spec.add_dummy_prefix = False
        model.normalizer_spec.remove_extra_whitespaces = False
        return model.SerializeToString()

    def _model_with(self, scores: Sequence[float]) -> ModelProto:
        model = ModelProto()
        for piece, score in zip(self.pieces, scores, strict=True):
            model.pieces.add(piece=piece.text, score=score)
        for role, token in self.special_tokens.items():
            if token in self.vocabulary:  # these types never match text
                model.pieces[self.vocabulary[token]].type = UNKNOWN if role == "unk" else CONTROL
        return model

    def _mark_spaces(self, normalized: tf.Tensor) -> tf.Tensor:
        if self.split_whitespace:
            return tf.strings.regex_replace(strings.strip_right(normalized), f"[{SPACE}]+{MARK}?", MARK)
        return tf.strings.regex_replace(normalized, " ", MARK)

    def _encode(self, normalized: tf.Tensor) -> Tokens:
        marked = tf.strings.regex_replace(self._mark_spaces(normalized), rf"\A[^{MARK}]", rf"{MARK}\0")
        return self._encode_marked(marked)

    def _encode_marked(self, marked: tf.Tensor) -> Tokens:
        words = strings.split_at_cuts(tf.strings.regex_replace(marked, MARK, CUT + rb"\0"))
        distinct, uses = tf.unique(words.values)
        ids, starts, ends = self._model.tokenize_with_offsets(distinct)  # each [distinct words, (pieces)]
        word_of_piece = tf.gather(distinct, strings.row_ids(ids))
        widths = self._measure(tf.strings.substr(word_of_piece, starts.values, ends.values - starts.values))
        ids_of_texts = words.with_values(tf.gather(ids, uses)).merge_dims(1, 2)
        return Tokens(ids_of_texts, tf.cast(tf.gather(ids.with_values(widths), uses).values, tf.int32))

    def _measure(self, normalized: tf.Tensor) -> tf.Tensor:
        """White space never counts, since whether a token covers it can depend on the characters around it."""
        return tf.strings.length(tf.strings.regex_replace(normalized, f"[{SPACE}{MARK}]", ""))

    def _spell(self, token: str) -> str:
        return token.removeprefix(MARK)


def read_pieces(model_file: bytes, special_tokens: Collection[str], source: str) -> tuple[list[ScoredPiece], bytes]:
    """The pieces and the character map of a SentencePiece model whose ids are the tokenizer's, as DeBERTa's are.

    A piece for a byte becomes an ordinary one, as it does in `transformers`, where an unknown character stays unknown.
    """
    model = _parse(model_file, source)
    for piece in model.pieces:
        if piece.type not in (NORMAL, BYTE) and piece.piece not in special_tokens:
            raise UserError(
                f"{source}: its SentencePiece model has the special piece {piece.piece[:50]!r}, which cannot be read "
                "from that file. `save_pretrained` in transformers writes a tokenizer.json, which can."
            )
    pieces = [ScoredPiece(piece.piece, piece.score) for piece in model.pieces]
    return pieces, model.normalizer_spec.precompiled_charsmap


def _parse(model_file: bytes, source: str) -> ModelProto:
    try:
        model = ModelProto.FromString(model_file)
    except DecodeError:
        raise UserError(f"{source}: its SentencePiece model is damaged or cut short.") from None
    if model.trainer_spec.model_type != UNIGRAM:
        raise UserError(f"{source}: its SentencePiece model is not a unigram model, and only those can be read.")
    return model
