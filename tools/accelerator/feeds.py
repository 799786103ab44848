"""A run's batches, stored as its distinct rows and the order in which it takes them. It needs only NumPy."""

from collections.abc import Iterator, Mapping

import numpy as np

from tools.accelerator.bundle import Arrays, Bundle

Feed = dict[str, dict[str, str]]  # for each view of the batch, the names of its `rows` and of its `order`

ONLY_VIEW = "rows"  # the name that is given to a batch that is one view


def put(bundle: Bundle, views: Mapping[str, Arrays]) -> Feed:
    """Stores all batches of a run. Each array of a view is [steps, rows, ...]."""
    return {name: _put_view(bundle, view) for name, view in views.items()}


def batches(bundle: Bundle, feed: Feed) -> Iterator[Arrays]:
    """Each step's batch, with keys such as `labelled/token_ids`."""
    rows = {view: bundle.arrays(names["rows"]) for view, names in feed.items()}
    orders = [bundle.arrays(names["order"])["order"] for names in feed.values()]
    for numbers_by_view in zip(*orders, strict=True):
        yield {
            f"{view}/{key}": values[numbers]
            for view, numbers in zip(feed, numbers_by_view, strict=True)
            for key, values in rows[view].items()
        }


def _put_view(bundle: Bundle, view: Arrays) -> dict[str, str]:
    steps, row_count = view["token_ids"].shape[:2]
    flat = {key: values.reshape(steps * row_count, *values.shape[2:]) for key, values in view.items()}
    ids_first = sorted(flat, key=lambda key: key != "token_ids")  # similar rows then lie together, and compress well
    row_bytes = np.hstack([flat[key].reshape(steps * row_count, -1).view(np.uint8) for key in ids_first])
    as_strings = row_bytes.view(f"V{row_bytes.shape[1]}")[:, 0]
    _, first_seen, order = np.unique(as_strings, return_index=True, return_inverse=True)
    return {
        "rows": bundle.put_arrays({key: values[first_seen] for key, values in flat.items()}),
        "order": bundle.put_arrays({"order": order.reshape(steps, row_count).astype(np.int32)}),
    }
