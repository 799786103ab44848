"""Five labelled rows that are awkward to store, and ways to write them."""

import csv
import io

ROWS = [
    ("Crème brûlée, to go; please", "yes"),
    ('"No," she said', "no"),
    ("two\nlines", "yes"),
    ("n/a", "no"),
    ("a fine day out", "yes"),
]
RECORDS = [{"text": text, "label": label} for text, label in ROWS]


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


CLEAN = as_csv([("text", "label"), *ROWS])
