"""Hard strings, and the `tokenizers` library as the peer that our tokenizers are compared with."""

import json
import random
import unicodedata

import tokenizers

SENTENCES = [
    "Héllo, WORLD! It's 3.14 o'clock... hahahaha 1000000",
    "BERT模型2024年，你好北京。ＡＢ１２ ﬁne ½ ™",
    "ฉันกินข้าวทุกวัน น้ำ แมวสีขาว",
    "कुल दस लोग आए, क़िला ६६",
    "ΟΔΟΣ ΣΑΣ İstanbul ıI Straße Привет, МИР",
    "مَرْحَبًا بالعالم ﷲ שָׁלוֹם",
    "がぎ カナ ｶﾞｷﾞ 한글 ㄱㅏ \U0002b820\U0002b920",
    "Tiếng Việt rất đẹp",
    "👩\u200d👩\u200d👧 😀! 👍🏽 ❤\ufe0f",
    "def f(x):\r\n        return  x\t\t# a   comment\n\n\n",
    "a" * 100 + " " + "a" * 101,
    "",
    " ",
]
_AWKWARD = [
    *" \t\n\r\x00\x85\xa0\u2028\u3000\u200b\u200d\u0301\u0323\u0302\ue000\ufffd'.#aaaesΣİß६猫😀Ａﬁ▁…",
    *"\u0e33\u3099か\u1112\u1161\u09c7\u09be0",
    *("'ll", "  ", "\n\n", "\r\n", "    ", "hello", "Hello", "ha", "...", " the", "北京"),
]
# Characters whose category is the same in Python's, RE2's and Rust's Unicode tables.
_STABLE = [c for c in map(chr, range(0x3000)) if unicodedata.ucd_3_2_0.category(c) == unicodedata.category(c) != "Cn"]


def hard_strings(count, also=()):
    """The sentences, composed and decomposed, and `count` random mixes of awkward characters and of `also`."""
    rng = random.Random(0)
    common = [*_AWKWARD, *also * 3]
    mixes = (
        "".join(rng.choice(common if rng.random() < 0.8 else _STABLE) for _ in range(rng.randrange(14)))
        for _ in range(count)
    )
    return [*SENTENCES, *(unicodedata.normalize("NFD", text) for text in SENTENCES), *mixes]


def peer_ids(pipeline, ours, texts):
    """The ids that a tokenizer.json gives, if the five special tokens of `ours` are read as ordinary text."""
    values = json.loads(pipeline) | {"truncation": None, "padding": None}
    roles = set(ours.special_tokens.values())
    id_of_added = {token["content"]: token["id"] for token in values["added_tokens"]}
    values["added_tokens"] = [token for token in values["added_tokens"] if token["content"] not in roles]
    encodings = tokenizers.Tokenizer.from_str(json.dumps(values)).encode_batch(texts, add_special_tokens=False)
    # Taking tokens out of the list renumbers those after them.
    return [[id_of_added.get(token, id_) for token, id_ in zip(row.tokens, row.ids, strict=True)] for row in encodings]


def differences(texts, ours, theirs):
    """The first few texts whose ids differ, which makes a readable failure."""
    return [row for row in zip(texts, ours, theirs, strict=True) if row[1] != row[2]][:3]
