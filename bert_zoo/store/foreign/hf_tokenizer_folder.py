"""Builds a tokenizer from the files of a Hugging Face folder, or refuses it by name."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

from bert_zoo.errors import UserError
from bert_zoo.fileio import files
from bert_zoo.fileio.text_file import TextFile
from bert_zoo.store.foreign import hf_tokenizer_json
from bert_zoo.store.foreign.hf_tokenizer_json import Json, Normalization, PairFormat, check_options, unsupported
from bert_zoo.tokenization import bpe, sentence_piece, wordpiece
from bert_zoo.tokenization.added_tokens import AddedToken
from bert_zoo.tokenization.bpe import BytePair
from bert_zoo.tokenization.normalizer import CHARACTER_MAP
from bert_zoo.tokenization.sentence_piece import MARK, ScoredPiece, SentencePiece
from bert_zoo.tokenization.tokenizer import MAX_SIZE, Extras, Tokenizer
from bert_zoo.tokenization.wordpiece import Dialect, WordPiece

PIPELINE_FILE = "tokenizer.json"
CONFIG_FILE = "tokenizer_config.json"
SPECIAL_TOKENS_FILE = "special_tokens_map.json"
ADDED_TOKENS_FILE = "added_tokens.json"
SENTENCEPIECE_FILE = "sentencepiece.bpe.model"
DEBERTA_FILE = "spm.model"

# Classes that run tokenizer.json as it is. Any other class may have code of its own, so it must be known.
_GENERIC_CLASSES = ("PreTrainedTokenizer", "TokenizersBackend")
_BERT_CLASSES = ("Bert", "DistilBert", "Electra", "ConvBert", "MobileBert", "SqueezeBert", "MPNet")
_DEBERTA_CLASS = "DebertaV2Tokenizer"
_MODEL_OF_CLASS = {
    **{f"{name}Tokenizer": "WordPiece" for name in _BERT_CLASSES},
    "RobertaTokenizer": "BPE",
    "XLMRobertaTokenizer": "Unigram",
    _DEBERTA_CLASS: "Unigram",
}
_MPNET_SPECIAL = BytePair.SPECIAL | {"unk": "[UNK]"}
_MAX_WORD_CHARACTERS = 100
# What tokenizer_config.json calls the options of a BertNormalizer.
_BERT_CONFIG_KEYS = {
    "lowercase": "do_lower_case",
    "handle_chinese_chars": "tokenize_chinese_chars",
    "strip_accents": "strip_accents",
}

# The values that these options may have, if they are given at all.
_PLAIN_CONFIG: Json = {"auto_map": [], "do_basic_tokenize": [True], "never_split": [[]]}
_PLAIN_BPE: Json = {
    "dropout": [0],
    "continuing_subword_prefix": [""],
    "end_of_word_suffix": [""],
    "ignore_merges": [False],
    "byte_fallback": [False],
}
_PLAIN_DEBERTA: Json = {"split_by_punct": [False], "add_prefix_space": [True]}
_PLAIN_METASPACE = {"replacement": [MARK], "add_prefix_space": [True], "prepend_scheme": ["always"], "split": [True]}


class TokenizerFolder:
    """The tokenizer files of one folder.

    tokenizer.json describes the whole tokenizer, and older folders have only a vocabulary. As in `transformers`, what
    tokenizer_config.json sets for a class such as BertTokenizer overrides tokenizer.json.
    """

    def __init__(self, path: Path, source: str) -> None:
        self.path = path
        self.source = source
        self.pipeline = self._optional(PIPELINE_FILE)
        self.model: Json = self.pipeline.get("model") or {}
        self.model_config = self._optional("config.json")
        self.config = self._optional(SPECIAL_TOKENS_FILE) | self._optional(CONFIG_FILE)
        class_name = self.config.get("tokenizer_class") or self.model_config.get("tokenizer_class") or ""
        self.class_name = class_name.removesuffix("Fast")
        if not self.class_name and self.model_config.get("model_type") == "deberta-v2":
            self.class_name = _DEBERTA_CLASS
        if self.class_name and self.class_name not in (*_GENERIC_CLASSES, *_MODEL_OF_CLASS):
            raise unsupported(source, f"the class {class_name}")
        self.post_processor = hf_tokenizer_json.read_post_processor(self.pipeline.get("post_processor"), source)

    def tokenizer(self) -> Tokenizer:
        """The tokenizer that the files describe. Raises KeyError, TypeError and the like if they are damaged."""
        check_options(self.config, _PLAIN_CONFIG, CONFIG_FILE, self.source)
        model_type = self._model_type()
        if self.class_name == _DEBERTA_CLASS and model_type == "Unigram":
            return self._deberta()
        if model_type == "WordPiece":
            return self._wordpiece()
        if model_type == "BPE":
            return self._byte_pair()
        if model_type == "Unigram":
            return self._sentence_piece()
        raise unsupported(self.source, f"a {model_type} model")

    def pair_format(self) -> PairFormat | None:
        """How two texts are joined, or None if the files do not say."""
        if self.class_name == _DEBERTA_CLASS:
            return PairFormat(separators=1, second_segment=1)
        return self.post_processor.pair_format if self.post_processor else None

    def _optional(self, name: str) -> Json:
        return files.read_json(self.path / name) if (self.path / name).is_file() else {}

    def _model_type(self) -> str:
        if self.model.get("type"):
            return self.model["type"]
        if self.model:  # an old tokenizer.json does not name the type
            if isinstance(self.model["vocab"], list):
                return "Unigram"
            return "BPE" if "merges" in self.model else "WordPiece"
        unigram_file = DEBERTA_FILE if self.class_name == _DEBERTA_CLASS else SENTENCEPIECE_FILE
        by_file = {wordpiece.VOCABULARY_FILE: "WordPiece", bpe.MERGES_FILE: "BPE", unigram_file: "Unigram"}
        for name, model_type in by_file.items():
            if (self.path / name).is_file() and _MODEL_OF_CLASS.get(self.class_name, model_type) == model_type:
                return model_type
        raise UserError(f"{self.source}: it has no tokenizer ({PIPELINE_FILE}, {', '.join(by_file)}).")

    def _normalization(self, model_type: str) -> Normalization:
        return hf_tokenizer_json.read_normalizer(self.pipeline.get("normalizer"), model_type, self.source)

    def _pre_tokenizers(self, model_type: str, *allowed: list[str]) -> list[Json]:
        return hf_tokenizer_json.read_pre_tokenizers(
            self.pipeline.get("pre_tokenizer"), allowed, model_type, self.source
        )

    def _wordpiece(self) -> WordPiece:
        options: Json = {"clean_text": True, "handle_chinese_chars": True, "lowercase": None, "strip_accents": None}
        normalization = self._normalization("WordPiece")
        if self.model:
            self._pre_tokenizers("WordPiece", ["BertPreTokenizer"])
            check_options(self.model, {"continuing_subword_prefix": ["##"]}, "WordPiece", self.source)
            options |= normalization.bert or dict.fromkeys(options, False)
        if self.class_name not in _GENERIC_CLASSES or not self.model:
            options |= {option: self.config[key] for option, key in _BERT_CONFIG_KEYS.items() if key in self.config}

        max_word_characters = self.model.get("max_input_chars_per_word", _MAX_WORD_CHARACTERS)
        if not 0 < max_word_characters <= 10_000:
            raise unsupported(self.source, f"WordPiece with max_input_chars_per_word={max_word_characters}")
        is_mpnet = self.class_name == "MPNetTokenizer" or self.model_config.get("model_type") == "mpnet"
        tokens = self._wordpiece_tokens()
        vocabulary = {token: token_id for token_id, token in enumerate(tokens)}
        usual_special = _MPNET_SPECIAL if is_mpnet and "<s>" in vocabulary else WordPiece.SPECIAL
        return WordPiece(
            tokens,
            self.source,
            options["lowercase"],
            options["strip_accents"],
            clean_text=options["clean_text"],
            split_chinese=options["handle_chinese_chars"],
            dialect=Dialect(hugging_face=True, max_word_characters=max_word_characters),
            extras=self._extras(vocabulary, usual_special, normalization, self.model.get("unk_token")),
        )

    def _wordpiece_tokens(self) -> list[str]:
        text_file = self.path / wordpiece.VOCABULARY_FILE
        if not self.model:
            return wordpiece.read_tokens(text_file)
        token_by_id = {token_id: token for token, token_id in self.model["vocab"].items()}
        size = max(token_by_id) + 1
        if size > MAX_SIZE or any("\n" in token for token in token_by_id.values()):
            raise unsupported(self.source, f"a WordPiece token with a line break or an id above {MAX_SIZE:,}")
        # Where vocab.txt repeats a token, tokenizer.json has a gap.
        lines = (
            dict(enumerate(wordpiece.read_tokens(text_file))) if len(token_by_id) < size and text_file.is_file() else {}
        )
        return [token_by_id.get(token_id, lines.get(token_id, "")) for token_id in range(size)]

    def _byte_pair(self) -> BytePair:
        normalization = self._normalization("BPE")
        add_prefix_space = False
        if self.model:
            (byte_level,) = self._pre_tokenizers("BPE", ["ByteLevel"])
            check_options(byte_level, {"use_regex": [True]}, "ByteLevel", self.source)
            check_options(self.model, _PLAIN_BPE, "BPE", self.source)
            add_prefix_space = byte_level["add_prefix_space"]
            vocabulary = self.model["vocab"]
            merges = [merge.split(" ") if isinstance(merge, str) else merge for merge in self.model["merges"]]
        else:
            vocabulary = files.read_json(self.path / bpe.VOCABULARY_FILE)
            merges = bpe.parse_merges(TextFile(self.path / bpe.MERGES_FILE).lines())
        if self.class_name not in _GENERIC_CLASSES:
            add_prefix_space = self.config.get("add_prefix_space", add_prefix_space)
        extras = self._extras(vocabulary, BytePair.SPECIAL, normalization, self.model.get("unk_token"))
        return BytePair(vocabulary, merges, self.source, add_prefix_space=bool(add_prefix_space), extras=extras)

    def _sentence_piece(self) -> SentencePiece:
        if self.class_name == "XLMRobertaTokenizer":
            check_options(self.config, {"add_prefix_space": [True]}, CONFIG_FILE, self.source)
        if not self.model:
            if self.class_name != "XLMRobertaTokenizer" and self.model_config.get("model_type") != "xlm-roberta":
                raise unsupported(
                    self.source, f"no {PIPELINE_FILE} and a SentencePiece model that is not XLM-RoBERTa's"
                )
            extras = self._extras({}, SentencePiece.SPECIAL, Normalization(), None)
            model_file = (self.path / SENTENCEPIECE_FILE).read_bytes()
            return SentencePiece.from_xlm_roberta_model(model_file, self.source, extras)

        normalization = self._normalization("Unigram")
        pre_tokenizers = self._pre_tokenizers("Unigram", ["WhitespaceSplit", "Metaspace"], ["Metaspace"])
        check_options(pre_tokenizers[-1], _PLAIN_METASPACE, "Metaspace", self.source)
        check_options(self.model, {"byte_fallback": [False]}, "Unigram", self.source)
        if self.model.get("unk_id") is None:
            raise unsupported(self.source, "a Unigram model with no unknown token")
        pieces = [ScoredPiece(*piece) for piece in self.model["vocab"]]
        vocabulary = {piece.text: token_id for token_id, piece in enumerate(pieces)}
        return SentencePiece(
            pieces,
            self.source,
            character_map=normalization.character_map,
            split_whitespace=len(pre_tokenizers) == 2,
            extras=self._extras(vocabulary, SentencePiece.SPECIAL, normalization, pieces[self.model["unk_id"]].text),
        )

    def _deberta(self) -> SentencePiece:
        """As in `transformers`, the files give the pieces and the character map, and the class fixes the rest."""
        check_options(self.config, _PLAIN_DEBERTA, CONFIG_FILE, self.source)
        if self.model:
            pieces = [ScoredPiece(*piece) for piece in self.model["vocab"]]
            character_map = self._normalization("Unigram").character_map
        else:
            model_file = (self.path / DEBERTA_FILE).read_bytes()
            pieces, character_map = sentence_piece.read_pieces(model_file, WordPiece.SPECIAL.values(), self.source)
        steps = ["lowercase"] if self.config.get("do_lower_case") else []
        if character_map:
            steps += [CHARACTER_MAP, "strip_right", "collapse_spaces"]
        else:
            steps += ["collapse_white_space", "NFC", "strip_right"]
        vocabulary = {piece.text: token_id for token_id, piece in enumerate(pieces)}
        extras = self._extras(vocabulary, WordPiece.SPECIAL, Normalization(steps), None)
        extras = _with_mask_token(extras, vocabulary)
        return SentencePiece(pieces, self.source, character_map=character_map, split_whitespace=False, extras=extras)

    def _extras(
        self,
        vocabulary: Mapping[str, int],
        usual_special: Mapping[str, str],
        normalization: Normalization,
        unknown_token: str | None,
    ) -> Extras:
        """The special and added tokens. What the model and the post-processor really use overrides the config."""
        special = {role: _content(self.config.get(f"{role}_token") or token) for role, token in usual_special.items()}
        if unknown_token:
            special["unk"] = unknown_token
        if self.post_processor:
            special |= {"cls": self.post_processor.cls, "sep": self.post_processor.sep}

        added_tokens = []
        for fields in self._added_tokens(vocabulary):
            content = fields["content"]
            if fields.get("single_word") and content not in special.values():
                raise unsupported(self.source, f"the added token {content[:50]!r} with single_word=true")
            is_special = bool(fields.get("special"))
            added_tokens.append(
                AddedToken(
                    content,
                    vocabulary.get(content, fields["id"]),
                    special=is_special,
                    normalized=bool(fields.get("normalized", not is_special)),
                    lstrip=bool(fields.get("lstrip")),
                    rstrip=bool(fields.get("rstrip")),
                )
            )
        return Extras(special, tuple(added_tokens), tuple(normalization.steps))

    def _added_tokens(self, vocabulary: Mapping[str, int]) -> list[Json]:
        """The added tokens of all the files that may list them. A later, more detailed file overrides an earlier."""
        found = {
            token: {"content": token, "id": token_id} for token, token_id in self._optional(ADDED_TOKENS_FILE).items()
        }
        for key in ("additional_special_tokens", "extra_special_tokens"):
            listed = self.config.get(key) or []
            for token in map(_content, listed.values() if isinstance(listed, dict) else listed):
                if token in vocabulary:
                    found[token] = {"content": token, "id": vocabulary[token]}
                if token in found:
                    found[token]["special"] = True
        for fields in self.pipeline.get("added_tokens") or ():
            found[fields["content"]] = fields
        for token_id, fields in (self.config.get("added_tokens_decoder") or {}).items():
            found[fields["content"]] = fields | {"id": int(token_id)}
        return sorted(found.values(), key=lambda fields: fields["id"])


def _with_mask_token(extras: Extras, vocabulary: Mapping[str, int]) -> Extras:
    """DeBERTa's SentencePiece model has no mask token. If no other file lists it, it takes the next free id."""
    mask = (extras.special_tokens or {})["mask"]
    ids = {**vocabulary, **{token.content: token.id for token in extras.added_tokens}}
    if mask in ids:
        return extras
    added = AddedToken(mask, max(ids.values(), default=0) + 1, special=True)
    return dataclasses.replace(extras, added_tokens=(*extras.added_tokens, added))


def _content(token: str | Json) -> str:
    """A config spells a token as a string, or as an object with options."""
    return token if isinstance(token, str) else token["content"]
