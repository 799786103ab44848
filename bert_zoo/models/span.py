"""Answers a question with a span of its passage."""

import tensorflow as tf

from bert_zoo.encoders.backbone import Backbone, Batch
from bert_zoo.formatting.batching import in_chunks, pad
from bert_zoo.formatting.template import Rows
from bert_zoo.formatting.windows import WindowFormatter
from bert_zoo.layers.base import dense
from bert_zoo.models.base import HeadedModel, Logs, cross_entropy, loss_weights

# So many of a window's best starts are paired with so many of its best ends.
_CANDIDATES = 20
# The score of a position or a span that cannot be the answer.
_NEVER = -1e9


class SpanReader(HeadedModel):
    """Scores each token as the start of the answer, and as its end.

    A long passage is read in W overlapping windows. A training batch has the backbone's inputs for some windows, and
    `labels` [W, 2], the positions of each one's start and end.

    Args:
        backbone: The encoder.
        formatter: Cuts questions and their passages into windows.
    """

    def __init__(self, backbone: Backbone, formatter: WindowFormatter) -> None:
        super().__init__(backbone)
        self._formatter = formatter
        self.head = dense(backbone.config, backbone.config.hidden_size, 2, "span", use_bias=True)

    def call(self, batch: Batch, training: bool = False) -> tf.Tensor:
        """Float32 logits [W, 2, L]: for each position as the answer's start, and as its end."""
        features = self.backbone.token_features(batch, self.backbone.dropout(training))
        logits = tf.cast(self.head(features), tf.float32)
        return tf.where(batch["padding_mask"][:, None], tf.transpose(logits, [0, 2, 1]), _NEVER)

    def add_loss_weights(self, batch: Batch) -> Batch:
        return {**batch, "weights": loss_weights(batch)}

    def objective(self, batch: Batch) -> Logs:
        losses = tf.reduce_mean(cross_entropy(batch["labels"], self(batch, training=True)), axis=1)
        return {"loss": tf.reduce_sum(losses * batch["weights"])}

    def answers(self, rows: Rows) -> dict[str, tf.Tensor]:
        """Ragged questions and passages to the result of `best_spans`."""
        windows = self._formatter.windows(rows)
        logits = in_chunks(self.infer, pad(windows))
        return best_spans(rows, windows, logits, self._formatter.reading.answer_limit)


def best_spans(rows: Rows, windows: Rows, logits: tf.Tensor, limit: int) -> dict[str, tf.Tensor]:
    """Picks each question's answer from all the windows of its passage, as Google's SQuAD code does.

    Args:
        rows: B questions, each with its `passage`, that passage's `token_ids`, and their byte `starts` and `ends`.
        windows: W windows, each with its `owner` (the question), the `first` passage token that it holds, the number
            of those (`size`), and the `offset` at which they begin in the window.
        logits: [W, 2, L], from `SpanReader`.
        limit: The most tokens that an answer may have.

    Returns:
        Each of these, [B]:

        - `answer`, cut from the passage, and the characters at which it has its `start` and its `end`. It is empty
          where no candidate lies in the passage.
        - Its `score`, the sum of its two logits, and its `probability` among all the spans of its window.
        - `no_answer_probability`, which weighs "no answer" against that span alone, and `no_answer`, whether it wins.
          "No answer" is the span of a window's first token, and counts in the window where its score is lowest.
    """
    passages = rows["token_ids"]
    # Tokens are numbered through all the passages, one after another. This is the number of each window's first.
    first_token = tf.gather(passages.row_starts(), windows["owner"]) + windows["first"]
    top_logits, top_positions = tf.math.top_k(logits, tf.minimum(_CANDIDATES, tf.shape(logits)[2]))  # [W, 2, K]
    candidates = tf.cast(top_positions, tf.int64) - windows["offset"][:, None, None]  # among a window's passage tokens
    starts, ends = candidates[:, 0], candidates[:, 1]

    allowed = _allowed_spans(starts, ends, first_token, windows["size"], tf.size(passages.values, tf.int64), limit)
    span_scores = tf.where(allowed, top_logits[:, 0, :, None] + top_logits[:, 1, None, :], _NEVER)
    span_scores = tf.reshape(span_scores, [tf.size(first_token), -1])  # [W, K * K]
    window_scores = tf.reduce_max(span_scores, axis=1)

    best_window = _first_best(window_scores, windows["owner"], passages.nrows())  # [B]
    best_span = tf.gather(tf.argmax(span_scores, axis=1), best_window)
    score = tf.gather(window_scores, best_window)

    def byte_offset(candidate_tokens: tf.Tensor, choice: tf.Tensor, offsets: tf.RaggedTensor) -> tf.Tensor:
        """The offset of each question's chosen token, or 0 if it has no answer."""
        token_in_window = tf.gather(tf.gather(candidate_tokens, best_window), choice, batch_dims=1)
        token = tf.gather(first_token, best_window) + token_in_window
        zero_then_offsets = tf.pad(offsets.values, [[1, 0]])
        return tf.gather(zero_then_offsets, tf.where(score > _NEVER, token + 1, 0))

    candidate_count = tf.shape(starts, tf.int64)[1]
    start_byte = byte_offset(starts, best_span // candidate_count, rows["starts"])
    end_byte = byte_offset(ends, best_span % candidate_count, rows["ends"])
    log_total = tf.gather(_log_total_of_spans(logits, windows), best_window)
    first_token_scores = tf.reduce_sum(logits[:, :, 0], axis=1)
    no_answer_score = tf.math.unsorted_segment_min(first_token_scores, windows["owner"], passages.nrows())
    return {
        **_cut_out(rows["passage"], start_byte, end_byte),
        "score": score,
        "probability": tf.exp(score - log_total),
        "no_answer": no_answer_score > score,
        "no_answer_probability": tf.sigmoid(no_answer_score - score),
    }


def _cut_out(passages: tf.Tensor, start_byte: tf.Tensor, end_byte: tf.Tensor) -> dict[str, tf.Tensor]:
    """The `answer` [B] between those bytes, with no space around it, and its `start` and `end` in characters."""
    with_spaces = tf.strings.substr(passages, start_byte, end_byte - start_byte)
    answer = tf.strings.strip(with_spaces)
    before = tf.strings.substr(passages, tf.zeros_like(start_byte), start_byte)
    leading_spaces = tf.strings.regex_replace(with_spaces, r"(?s)[^[:space:]].*", "")  # a token of BPE holds its own
    start = tf.strings.length(before + leading_spaces, unit="UTF8_CHAR")
    return {"answer": answer, "start": start, "end": start + tf.strings.length(answer, unit="UTF8_CHAR")}


def _log_total_of_spans(logits: tf.Tensor, windows: Rows) -> tf.Tensor:
    """What turns a span's score into a log probability, [W]. Starts and ends each get a softmax, as in `transformers`.

    Both are over the window's passage tokens and its first token, which stands for "no answer".
    """
    position = tf.range(tf.shape(logits, tf.int64)[2])
    in_passage = position - windows["offset"][:, None]
    counts = (position == 0) | ((in_passage >= 0) & (in_passage < windows["size"][:, None]))
    return tf.reduce_sum(tf.reduce_logsumexp(tf.where(counts[:, None], logits, _NEVER), axis=2), axis=1)


def _allowed_spans(
    starts: tf.Tensor, ends: tf.Tensor, first_token: tf.Tensor, size: tf.Tensor, token_count: tf.Tensor, limit: int
) -> tf.Tensor:
    """Which pairs of each window's starts and ends, both [W, K], can be answers: [W, K, K].

    A span must lie in the window's part of the passage, and be short enough. Where windows overlap, it counts only in
    the one that gives its start the most context.
    """
    start, end = starts[:, :, None], ends[:, None, :]
    fits = (start >= 0) & (start <= end) & (end < size[:, None, None]) & (end < start + limit)
    # A start outside the passage does not fit anyway, so it may look up any entry.
    start_token = tf.clip_by_value(first_token[:, None, None] + start, 0, token_count)
    best_window = tf.gather(_windows_with_most_context(first_token, size, token_count), start_token)
    this_window = tf.range(tf.size(first_token, tf.int64))[:, None, None]
    return fits & (best_window == this_window)


def _windows_with_most_context(first_token: tf.Tensor, size: tf.Tensor, token_count: tf.Tensor) -> tf.Tensor:
    """For each token, the window in which it is farthest from an edge. A spare entry at the end serves empty input."""
    places = tf.ragged.range(size)  # one entry for each token of each window
    window, tokens_before = places.value_rowids(), places.values
    window_size = tf.gather(size, window)
    tokens_after = window_size - 1 - tokens_before
    context = 100 * tf.minimum(tokens_before, tokens_after) + window_size  # Google's score, times 100
    best_entry = _first_best(context, tf.gather(first_token, window) + tokens_before, token_count)
    return tf.pad(tf.gather(window, best_entry), [[0, 1]])


def _first_best(values: tf.Tensor, groups: tf.Tensor, group_count: tf.Tensor) -> tf.Tensor:
    """The index of each group's largest value; the earliest, on a tie. No group may be empty."""
    is_best = values == tf.gather(tf.math.unsorted_segment_max(values, groups, group_count), groups)
    index = tf.range(tf.size(values, tf.int64))
    return tf.math.unsorted_segment_min(tf.where(is_best, index, tf.int64.max), groups, group_count)
