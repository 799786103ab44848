"""Tiny random Hugging Face folders of every family and head, written by `transformers` and `tokenizers`."""

import functools
import io
import json

import sentencepiece
import tokenizers

# For each family: the start of its classes' names, and the kind of tokenizer that it has.
FAMILIES = {
    "bert": ("Bert", "wordpiece"),
    "roberta": ("Roberta", "bpe"),
    "xlm-roberta": ("XLMRoberta", "unigram"),
    "distilbert": ("DistilBert", "wordpiece"),
    "mpnet": ("MPNet", "mpnet"),
    "modernbert": ("ModernBert", "modernbert"),
    "electra": ("Electra", "wordpiece"),
    "convbert": ("ConvBert", "wordpiece"),
    "deberta-v2": ("DebertaV2", "deberta"),
}
HEADS = ("MaskedLM", "SequenceClassification", "MultipleChoice", "QuestionAnswering", "TokenClassification")
LABELS = ("a", "b", "c")
CORPUS = ["The cat is a fig .", "it is the owl , the dog and the fox", "猫 plums 动物 fruit", "apple pear plum lime"]

_BERT_SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
_ROBERTA_SPECIAL = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
_SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 24}
# Wherever a family has a choice, these take the less usual side.
_CONFIGS = {
    "roberta": {"type_vocab_size": 1, "layer_norm_eps": 1e-5},
    "xlm-roberta": {"type_vocab_size": 1},
    "distilbert": {"hidden_dim": 24},
    "modernbert": {"num_hidden_layers": 3, "global_attn_every_n_layers": 2, "local_attention": 4},
    "electra": {"embedding_size": 8},
    "convbert": {"embedding_size": 8, "num_attention_heads": 4, "num_groups": 2, "conv_kernel_size": 3},
    "deberta-v2": {
        "relative_attention": True,
        "position_biased_input": False,
        "share_att_key": True,
        "norm_rel_ebd": "layer_norm",
        "pos_att_type": ["p2c", "c2p"],
        "position_buckets": 6,
        "max_relative_positions": 12,  # short texts then reach the exact buckets, the wide ones and the clipping
    },
}
_SUMMARY = {"summary_type": "first", "summary_use_proj": True, "summary_activation": "gelu"}


def save(folder, family, head="MaskedLM", **changes):
    """Saves a model and its tokenizer, and returns the folder. `head` is one of `HEADS`, or None for no head."""
    build(family, head, **changes).save_pretrained(folder)
    tokenizer(family).save_pretrained(folder)
    return folder


def build(family, head="MaskedLM", **changes):
    """A model of `transformers` in which no weight is zero or one. `changes` go into its config."""
    import torch
    import transformers

    prefix, words = FAMILIES[family][0], tokenizer(family)
    values = {"vocab_size": len(words), "max_position_embeddings": 66, **_SIZES, **_CONFIGS.get(family, {})}
    values |= {"pad_token_id": words.pad_token_id, "bos_token_id": words.cls_token_id}
    values |= {"eos_token_id": words.sep_token_id, "cls_token_id": words.cls_token_id}
    values["sep_token_id"] = words.sep_token_id
    if head in ("SequenceClassification", "TokenClassification"):
        values["id2label"] = dict(enumerate(LABELS))
    if (family, head) == ("convbert", "MultipleChoice"):
        values |= _SUMMARY
    config = getattr(transformers, f"{prefix}Config")(**values | changes)
    model = getattr(transformers, f"{prefix}For{head}" if head else f"{prefix}Model")(config)
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for name, weight in model.named_parameters():
            is_scale = name.endswith("weight") and "norm" in name.lower()
            weight.normal_(float(is_scale), 0.3, generator=generator)
    return model.eval()


@functools.cache
def tokenizer(family):
    """A tokenizer of the family's own class, for the words of `CORPUS`."""
    import transformers

    prefix, kind = FAMILIES[family]
    if kind in ("wordpiece", "mpnet"):
        special = _BERT_SPECIAL if kind == "wordpiece" else ["<s>", "<pad>", "</s>", "[UNK]", "<mask>"]
        words = sorted({*" ".join(CORPUS).lower().split(), "##s", "动", "物"} - {"plums", "动物"})
        vocabulary = {token: token_id for token_id, token in enumerate([*special, *words])}
        class_name = "BertTokenizer" if family in ("electra", "convbert") else f"{prefix}Tokenizer"
        return getattr(transformers, class_name)(vocabulary)
    if kind in ("unigram", "deberta"):
        model = sentencepiece.SentencePieceProcessor(model_proto=sentencepiece_model())
        pieces = [(model.id_to_piece(index), model.get_score(index)) for index in range(3, len(model))]
        if kind == "deberta":
            special = [(token, 0.0) for token in ("[PAD]", "[CLS]", "[SEP]", "[UNK]")]
            return transformers.DebertaV2Tokenizer([*special, *pieces])
        special = [(token, 0.0) for token in _ROBERTA_SPECIAL]
        return transformers.XLMRobertaTokenizer([*special[:4], *pieces, special[4]])

    learner = tokenizers.ByteLevelBPETokenizer()
    special = _ROBERTA_SPECIAL if kind == "bpe" else _BERT_SPECIAL
    learner.train_from_iterator(CORPUS * 3, 320, special_tokens=special, show_progress=False)
    backend = tokenizers.Tokenizer.from_str(learner.to_str())
    if kind == "bpe":
        return transformers.RobertaTokenizer(backend.get_vocab(), _merges(backend))
    backend.normalizer = tokenizers.normalizers.NFC()
    backend.post_processor = tokenizers.processors.TemplateProcessing(
        "[CLS] $A [SEP]", "[CLS] $A [SEP] $B [SEP]", [("[CLS]", 2), ("[SEP]", 3)]
    )
    roles = ("pad_token", "unk_token", "cls_token", "sep_token", "mask_token")
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        model_input_names=["input_ids", "attention_mask"],
        **dict(zip(roles, _BERT_SPECIAL, strict=True)),
    )


def _merges(backend):
    return [tuple(merge) for merge in json.loads(backend.to_str())["model"]["merges"]]


@functools.cache
def sentencepiece_model():
    """The bytes of a SentencePiece model for `CORPUS`."""
    file = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS * 3), model_writer=file, vocab_size=48, hard_vocab_limit=False, minloglevel=2
    )
    return file.getvalue()
