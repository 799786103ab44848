"""The normalizers, pre-tokenizers and post-processors of a `tokenizer.json`, to and from our terms.

Whatever has no exact counterpart here is refused by name.
"""

import base64
import dataclasses
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from bert_zoo.errors import UserError
from bert_zoo.formatting.template import Template
from bert_zoo.tokenization.normalizer import CHARACTER_MAP, UNICODE_FORMS
from bert_zoo.tokenization.sentence_piece import MARK
from bert_zoo.tokenization.tokenizer import Tokenizer

Json = dict[str, Any]

# The normalizers that have no options, by the name of our step.
_NORMALIZERS: dict[str, Json] = {
    **{form: {"type": form} for form in UNICODE_FORMS},
    "lowercase": {"type": "Lowercase"},
    "remove_marks": {"type": "StripAccents"},
    "strip_left": {"type": "Strip", "strip_left": True, "strip_right": False},
    "strip_right": {"type": "Strip", "strip_left": False, "strip_right": True},
    "collapse_spaces": {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": " "},
    "collapse_white_space": {"type": "Replace", "pattern": {"Regex": r"\s{2,}|[\n\r\t]"}, "content": " "},
    "collapse_spaces_to_mark": {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": MARK},
}
# A token's place in the text is found by normalizing one character at a time. So a model may have the steps that
# work on runs of white space only if its tokens do not cover what those steps change.
_CHARACTER_STEPS = {*UNICODE_FORMS, "lowercase", "remove_marks"}
_ALLOWED_STEPS = {
    "BPE": _CHARACTER_STEPS,
    "WordPiece": _CHARACTER_STEPS | {"strip_left", "strip_right", "collapse_spaces"},
    "Unigram": {*_NORMALIZERS, CHARACTER_MAP},
}


def unsupported(source: str, what: str) -> UserError:
    return UserError(
        f"{source}: its tokenizer has {what}, which bert-zoo cannot reproduce exactly. Choose another checkpoint."
    )


@dataclasses.dataclass
class Normalization:
    """What a `normalizer` does."""

    steps: list[str] = dataclasses.field(default_factory=list)
    character_map: bytes = b""
    bert: Json | None = None  # the options of a BertNormalizer that follows the steps


class PairFormat(NamedTuple):
    """How a post-processor joins two texts. The fields are arguments of `template.plain_template`."""

    separators: int
    second_segment: int


def read_normalizer(normalizer: Json | None, model_type: str, source: str) -> Normalization:
    result = Normalization()
    for part in _flatten(normalizer, "normalizers"):
        if result.bert is not None:
            raise unsupported(source, f"the normalizer {part['type']} after BertNormalizer")
        if part["type"] == "BertNormalizer" and model_type == "WordPiece":
            result.bert = part
            continue
        if part["type"] == "Strip":
            steps = [side for side in ("strip_left", "strip_right") if part[side]]
        elif part["type"] == "Precompiled" and not result.character_map:
            result.character_map = base64.b64decode(part["precompiled_charsmap"] or "")
            steps = [CHARACTER_MAP] if result.character_map else []
        else:
            steps = [name for name, known in _NORMALIZERS.items() if part == known] or ["unknown"]
        if not _ALLOWED_STEPS[model_type].issuperset(steps):
            detail = f" of {json.dumps(part['pattern'])[:60]}" if part["type"] == "Replace" else ""
            raise unsupported(source, f"the normalizer {part['type']}{detail} before a {model_type} model")
        result.steps += steps
    return result


def write_normalizer(normalization: Normalization) -> Json | None:
    parts = []
    for step in normalization.steps:
        if step == CHARACTER_MAP:
            encoded = base64.b64encode(normalization.character_map).decode()
            parts.append({"type": "Precompiled", "precompiled_charsmap": encoded})
        else:
            parts.append(_NORMALIZERS[step])
    if normalization.bert is not None:
        parts.append({"type": "BertNormalizer", **normalization.bert})
    if len(parts) > 1:
        return {"type": "Sequence", "normalizers": parts}
    return parts[0] if parts else None


def read_pre_tokenizers(
    pre_tokenizer: Json | None, allowed: Sequence[Sequence[str]], model_type: str, source: str
) -> list[Json]:
    """The parts of a `pre_tokenizer`, whose types must be one of the `allowed` sequences."""
    parts = list(_flatten(pre_tokenizer, "pretokenizers"))
    types = [part["type"] for part in parts]
    if types not in map(list, allowed):
        found = f"the pre-tokenizer {' + '.join(types)}" if types else "no pre-tokenizer"
        raise unsupported(source, f"{found} before a {model_type} model")
    return parts


def check_options(part: Mapping[str, Any], allowed: Mapping[str, Any], name: str, source: str) -> None:
    """Refuses an option that is given and is not in its list of `allowed` values."""
    for option, values in allowed.items():
        if part.get(option) is not None and part[option] not in values:
            raise unsupported(source, f"{name} with {option}={json.dumps(part[option], ensure_ascii=False)[:60]}")


class PostProcessor(NamedTuple):
    cls: str
    sep: str
    pair_format: PairFormat


def read_post_processor(post_processor: Json | None, source: str) -> PostProcessor | None:
    """The special tokens around a text and between two. None if the post-processor adds none."""
    # ByteLevel only trims offsets.
    parts = [part for part in _flatten(post_processor, "processors") if part["type"] != "ByteLevel"]
    if not parts:
        return None
    name = " + ".join(part["type"] for part in parts)
    processor = parts[0]
    if name == "BertProcessing":
        return PostProcessor(processor["cls"][0], processor["sep"][0], PairFormat(1, 1))
    if name == "RobertaProcessing":
        return PostProcessor(processor["cls"][0], processor["sep"][0], PairFormat(2, 0))
    if name != "TemplateProcessing":
        raise unsupported(source, f"the post-processor {name}")

    single, pair = _template_items(processor["single"]), _template_items(processor["pair"])
    if len(single) == 3 and single[1] == ("$A", 0):
        (cls, _), _, (sep, _) = single
        start = [(cls, 0), ("$A", 0), (sep, 0)]
        for pair_format in (PairFormat(1, 1), PairFormat(1, 0), PairFormat(2, 1), PairFormat(2, 0)):
            separators, segment = pair_format
            second = [(sep, segment)] * (separators - 1) + [("$B", segment), (sep, segment)]
            if single == start and pair == start + second:
                return PostProcessor(cls, sep, pair_format)
        if single == start and pair == [("$A", 0), ("$B", 1)]:  # the library's default, where none was set
            return PostProcessor(cls, sep, PairFormat(1, 1))
    spelled = [" ".join(f"{token}:{segment}" for token, segment in items)[:100] for items in (single, pair)]
    raise unsupported(source, f"a post-processor with the templates '{spelled[0]}' and '{spelled[1]}'")


def write_post_processor(tokenizer: Tokenizer, pair_template: Template, segment_ids: bool) -> Json:
    items = []
    for piece in pair_template:
        segment = piece.segment if segment_ids else 0
        if piece.kind == "text":
            items.append({"Sequence": {"id": "AB"[piece.index], "type_id": segment}})
        else:
            items.append({"SpecialToken": {"id": tokenizer.special_tokens[piece.kind], "type_id": segment}})
    tokens = [tokenizer.special_tokens[role] for role in ("cls", "sep")]
    return {
        "type": "TemplateProcessing",
        "single": items[:3],
        "pair": items,
        "special_tokens": {token: {"id": token, "ids": [tokenizer.ids[token]], "tokens": [token]} for token in tokens},
    }


def _template_items(items: Sequence[Json]) -> list[tuple[str, int]]:
    """Each item of a template as its token, or $A or $B for a text, and its segment."""
    result = []
    for item in items:
        if "Sequence" in item:
            result.append(("$" + item["Sequence"]["id"], item["Sequence"]["type_id"]))
        else:
            result.append((item["SpecialToken"]["id"], item["SpecialToken"]["type_id"]))
    return result


def _flatten(part: Json | None, key: str) -> Iterator[Json]:
    """The parts of a `Sequence`, which lists them under `key`, or else the one part."""
    if part is None:
        return
    if part["type"] == "Sequence":
        for inner in part[key]:
            yield from _flatten(inner, key)
    else:
        yield part
