"""Each writer, read back by another library."""

import gzip
import io
import json
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.utils.escape import unescape
from pyarrow import parquet

from bert_zoo.errors import UserError
from bert_zoo.fileio import excel_writer, output_formats, parquet_writer
from bert_zoo.fileio.sheet import Sheet

READERS = {
    "csv": lambda path: pd.read_csv(path, dtype={"id": str}),
    "tsv": lambda path: pd.read_csv(path, dtype={"id": str}, sep="\t"),
    "jsonl": lambda path: pd.read_json(path, lines=True, dtype=False),
    "parquet": pd.read_parquet,
    "xlsx": lambda path: pd.read_excel(path, dtype={"id": object}),
}


def write(path, names, rows):
    output_formats.write(path, output_formats.named_by(path, of_vectors=True), Sheet(names, iter(rows), len(rows)))
    return path


@pytest.mark.parametrize("ending", [*READERS, "csv.gz", "tsv.gz", "jsonl.gz", "CSV.GZ", "Parquet"])
@pytest.mark.parametrize("count", [0, 2])
def test_pandas_reads_each_format_by_its_ending(tmp_path, ending, count):
    rows = [["00007", 'a "fine",\n\t猫', 0.25], ["x", "dull 😀", -3.5]][:count]
    path = write(tmp_path / f"rows.{ending}", ["id", "text", "score"], rows)
    assert READERS[ending.lower().removesuffix(".gz")](path).to_numpy().tolist() == rows
    assert list(tmp_path.iterdir()) == [path]


def test_a_gzipped_file_holds_the_plain_one(tmp_path):
    plain, packed = (write(tmp_path / name, ["text"], [["=é"]]) for name in ("a.csv", "a.csv.gz"))
    assert gzip.decompress(packed.read_bytes()) == plain.read_bytes() == "\ufefftext\r\n'=é\r\n".encode()


def test_npy_has_the_bytes_that_numpy_saves(tmp_path):
    vectors, saved = np.random.default_rng(0).normal(size=(5, 3)).astype(np.float32), io.BytesIO()
    np.save(saved, vectors)
    assert write(tmp_path / "v.npy", ["embedding"], [[vector] for vector in vectors]).read_bytes() == saved.getvalue()


@pytest.mark.parametrize(
    "name", ["o.xls", "o.NPZ", "o.pkl", "o.arrow", "o.csv.bz2", "o.csv.zip", "o.tar.gz", "o.parquet.gz", "o.npy"]
)
def test_a_binary_format_that_is_not_written_is_refused(name):
    with pytest.raises(UserError, match=f"^{name}: .*Use the ending"):
        output_formats.named_by(name)


@pytest.mark.parametrize("name", ["answers", "o.txt", "o.gz", "run.v2", "rows.xlsx/answers", "gs://b/o.out"])
def test_any_other_name_asks_for_no_format(name):
    assert output_formats.named_by(name) is None


@pytest.mark.parametrize("ending", [*READERS, "csv.gz", "npy"])
def test_a_failure_leaves_the_earlier_file(tmp_path, ending):
    def rows():
        yield [np.zeros(2) if ending == "npy" else "fine"]
        raise UserError("bad row")

    (path := tmp_path / f"o.{ending}").write_text("earlier")
    with pytest.raises(UserError, match="bad row"):
        output_formats.write(path, output_formats.named_by(path, of_vectors=True), Sheet(["a"], rows(), 2))
    assert {each: each.read_text() for each in tmp_path.iterdir()} == {path: "earlier"}


def test_half_of_an_emoji_is_written_in_every_format(tmp_path):
    for ending in ("csv", "parquet", "xlsx"):
        path = write(tmp_path / f"o.{ending}", ["id", "\ud83d"], [["\ud83d!", ["\ud83d"]]])
        found_id, found_list = READERS[ending](path).iloc[0]
        assert (found_id, json.loads(found_list)) == ("\ufffd!", ["\ud83d"])


def test_text_stays_text_in_a_workbook(tmp_path):
    texts = ["=1+1", "@x", "#REF!", "00007", "TRUE", " pad ", "a\r\nb", "\x00\x1b\uffff", "_x000D_", "_x0041_x0042_"]
    others = {12345678901234567890: "12345678901234567890", float("inf"): "Infinity", 7: 7, True: True, None: None}
    path = write(tmp_path / "o.xlsx", ["=name", "n"], [[value, 1] for value in (*texts, *others, {"n": 1})])
    cells = [row[0] for row in openpyxl.load_workbook(path).active.iter_rows()]
    found = [unescape(cell.value) if cell.data_type == "s" else cell.value for cell in cells]
    assert found == ["=name", *texts, *others.values(), '{"n": 1}']
    assert {cell.data_type for cell in cells[: 1 + len(texts)]} == {"s"}
    assert cells[1].quotePrefix
    with zipfile.ZipFile(path) as archive:
        assert b"<f>" not in archive.read("xl/worksheets/sheet1.xml")


@pytest.mark.parametrize(
    ("sheet", "cause"),
    [
        (Sheet(["a"], [], 1_048_576), "1,048,575 rows"),
        (Sheet(["a"] * 16_385, [], 0), "16,384 columns"),
        (Sheet(["a", "b"], [["", "x" * 32_767], ["", "x" * 32_768]], 2), "row 3: 'b' has over the 32,767"),
        (Sheet(["a"], [["😀" * 16_384]], 1), "row 2"),
        (Sheet(["a"], [["\r" * 5_000]], 1), "row 2"),  # openpyxl would cut its escapes in silence
    ],
)
def test_what_excel_cannot_hold_is_refused(tmp_path, sheet, cause):
    with pytest.raises(UserError, match=f"o.xlsx.*{cause}"):
        excel_writer.check(sheet, "o.xlsx")
    with pytest.raises(UserError, match=f"o.xlsx.*{cause}"):
        output_formats.write(tmp_path / "o.xlsx", output_formats.FORMATS["xlsx"], sheet)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("batch_size", [1, 1000])
@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([None, 1, 2], [None, 1, 2]),
        ([1, 2.5], [1.0, 2.5]),
        ([[], [{"start": 1}]], [[], [{"start": 1}]]),
        ([{"n": 1}, None], [{"n": 1}, None]),
        ([1, "007", None], ["1", "007", None]),
        ([1, True], ["1", "true"]),
        ([["a"], "bc"], ['["a"]', "bc"]),
        ([{}, {}], ["{}", "{}"]),
        ([12345678901234567890], ["12345678901234567890"]),
        ([2**53 + 1, 0.5], ["9007199254740993", "0.5"]),
    ],
)
def test_a_parquet_column_has_the_type_of_all_its_values_or_is_text(
    tmp_path, monkeypatch, batch_size, values, expected
):
    monkeypatch.setattr(parquet_writer, "_BATCH_SIZE", batch_size)
    file = parquet.ParquetFile(write(tmp_path / "o.parquet", ["a", "a"], [[value, 0] for value in values]))
    assert repr(file.read().to_pydict()) == repr({"a": expected, "a_2": [0] * len(values)})
    assert file.num_row_groups == (len(values) if batch_size == 1 else 1)
