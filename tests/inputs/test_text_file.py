"""Bytes to text."""

import bz2
import gzip
import lzma

import pytest

from bert_zoo import UserError
from bert_zoo.fileio import compression
from bert_zoo.fileio.text_file import TextFile

ENGLISH = "The waiter was kind, and we did not have to wait for long.\n"
CHINESE = "今天天气很好，适合出门散步。\n这家餐厅的菜太难吃了，不会再来。\n"


def text_of(path, encoding=None):
    file = TextFile(path, encoding)
    text = "".join(file.lines())
    assert "".join(file.blocks()) == text
    return text


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("euc-kr", "오늘은 날씨가 좋아서 산책을 했습니다.\n음식이 너무 짜고 비쌌어요.\n"),
        ("iso8859-2", "Jedzenie było świetne, ale obsługa zbyt wolna.\nNie polecam, ciągle są błędy i ślady użycia.\n"),
        ("gbk", "這家餐廳的菜很好吃，服務也不錯。\n我們下次還會再來。\n"),
        ("big5", "這家餐廳的菜很好吃，服務也不錯。\n我們下次還會再來。\n"),
        ("gb18030", CHINESE),
        ("shift_jis", "今日は天気がいいので、公園を散歩しました。\nこの店の料理はとてもおいしいです。\n"),
        ("cp1251", "Очень хороший фильм, мне всё понравилось.\nБольше сюда не приду.\n"),
        ("cp1252", ENGLISH + "We met at the ÉCOLE.\n"),
        ("cp1252", ENGLISH + "It took 2½ hours to get there.\n"),
        ("cp1252", ENGLISH + "It was €5 at the café"),
    ],
    ids=lambda value: value if len(value) < 12 else "",
)
def test_a_legacy_encoding_is_read_and_the_warning_shows_a_sample(write, capsys, encoding, text):
    path = write("x.txt", text.encode(encoding))
    assert text_of(path) == text_of(path) == text
    (warning,) = capsys.readouterr().err.splitlines()
    first_accent = next(index for index, character in enumerate(text) if not character.isascii())
    assert text[first_accent : first_accent + 2] in warning
    assert "--encoding" in warning


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("text", [ENGLISH, ENGLISH + CHINESE], ids=["english", "chinese"])
def test_unicode_needs_no_warning(write, capsys, encoding, text):
    assert text_of(write("x.txt", text.encode(encoding))) == text
    assert not capsys.readouterr().err


@pytest.mark.parametrize("offset", [200_001, (1 << 20) - 1, 1 << 20, 3_000_000])
def test_the_first_accent_of_utf8_may_come_late(write, offset):
    text = (ENGLISH * 60_000)[:offset] + "é au lait\n"
    assert text_of(write("x.txt", text.encode())) == text


def test_a_late_accent_in_another_encoding_is_refused_with_its_line(write):
    with pytest.raises(UserError, match=r"line 60001: not valid utf-8.*--encoding"):
        text_of(write("x.txt", (ENGLISH * 60_000 + "é au lait\n").encode("cp1252")))


def test_a_doubtful_encoding_is_refused_with_a_sample(write):
    path = write("x.txt", (ENGLISH * 300 + CHINESE).encode("gb18030"))
    with pytest.raises(UserError, match=r'in doubt. Read as cp1252, it has "½ñÌì.*--encoding=cp1252'):
        TextFile(path)
    assert text_of(path, "gb18030") == ENGLISH * 300 + CHINESE


@pytest.mark.parametrize(
    "text",
    ["a\x01b\x01c\n" * 9, "\x1b[32mgreen\x1b[0m\n", "1+AGE-2\n", '<meta charset="gb2312"> café\n', "BZh café\n"],
)
def test_utf8_that_resembles_something_else(write, text):
    assert text_of(write("x.txt", text)) == text


@pytest.mark.parametrize(
    "sound", [CHINESE, ENGLISH * 40 + "The café in Málaga was “fine”.\n", CHINESE * 20_000], ids=["zh", "en", "long"]
)
def test_damaged_utf8_is_refused_with_its_line(write, sound):
    path = write("x.txt", sound.encode() + b"one bad byte: \xe9 in this line\n" + ENGLISH.encode())
    line = sound.count("\n") + 1
    for read in (TextFile.lines, TextFile.blocks):
        with pytest.raises(UserError, match=r"(?i)not valid utf-8.*--encoding"):
            list(read(TextFile(path)))
        with pytest.raises(UserError, match=f"line {line}: not valid utf-8"):
            list(read(TextFile(path, "utf-8")))


def test_the_flag_wins(write, capsys):
    path = write("x.txt", "café\n")
    assert text_of(path, "cp1252") == "cafÃ©\n"
    assert not capsys.readouterr().err
    with pytest.raises(UserError, match="'klingon' is not a known text encoding"):
        TextFile(path, "klingon")


@pytest.mark.parametrize("module", [gzip, bz2, lzma])
def test_a_damaged_compressed_file_is_refused(write, module):
    packed = module.compress("".join(f"line {number}\n" for number in range(500)).encode())
    middle = len(packed) // 2
    for damaged in (packed[:-12], packed[:middle] + bytes(20) + packed[middle + 20 :]):
        with pytest.raises(UserError, match="compressed file is damaged"):
            text_of(write("x.txt", damaged))


def test_a_file_that_expands_beyond_reason_is_refused(write, monkeypatch):
    monkeypatch.setattr(compression, "MAX_EXPANDED_BYTES", 100_000)
    numbers = "".join(f"{number}\n" for number in range(50_000))
    assert text_of(write("real.gz", gzip.compress(numbers.encode()))) == numbers
    with pytest.raises(UserError, match="expands to over 500 times"):
        text_of(write("bomb.bz2", bz2.compress(b"\n" * 1_000_000)))


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"\x28\xb5\x2f\xfd....", "Zstandard"), (b"PAR1....", "Parquet"), (bytes(range(32)) * 9, "not look like text")],
)
def test_what_is_not_text_is_refused(write, content, message):
    with pytest.raises(UserError, match=message):
        TextFile(write("x.txt", content))
