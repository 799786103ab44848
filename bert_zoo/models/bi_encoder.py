"""Embedding models in training: with in-batch negatives, or as the student of another.

In shapes, Q counts queries and P passages, and N is the width of a vector.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from bert_zoo.encoders.backbone import Backbone, Batch
from bert_zoo.formatting.batching import INPUTS, stacked_parts
from bert_zoo.layers import compat
from bert_zoo.layers.base import assign_here
from bert_zoo.models.base import HeadedModel, Logs, cross_entropy, loss_weights, real_weights, replica_sum
from bert_zoo.models.embedder import VectorHead, pooled_batch

_COSINE_SCALE = 20.0  # a temperature of 0.05, with which most published models were trained
_LEFT_OUT_LOGIT = -1e9
_SIDES = ("queries", "passages")
_RIDGE = 0.01  # of the vectors' mean square


class TextEncoder(HeadedModel):
    """The backbone, its pooling and what follows that.

    Args:
        backbone: The encoder.
        poolings: As for `pooled_states`.
        head: What follows the pooling.
    """

    def __init__(self, backbone: Backbone, poolings: Sequence[str], head: VectorHead) -> None:
        super().__init__(backbone)
        self.poolings = tuple(poolings)
        self.head = head

    def call(self, batch: Batch, training: bool = False) -> tf.Tensor:
        """A padded batch to float32 vectors [B, N]."""
        return self.head(pooled_batch(self.backbone, batch, self.poolings, training))


class BiEncoder(TextEncoder):
    """Learns to score each query's own passage above all others in the global batch.

    A batch has two views. `passages` has the backbone's inputs, and `place` [P], each row's number in the global batch.
    `queries` has the inputs, `weights` [Q], the place of each `target` [Q], and `competes` [Q, global P], which is
    false where a passage is no negative for a query.

    This loss is not a sum over rows. So a batch that is split is embedded twice, as in GradCache (Gao et al. 2021).
    The first pass keeps only the vectors, and gives the loss's gradient for each. The second, with the same dropout,
    carries that gradient back to the weights, and that is a sum over rows.

    Args:
        similarity: "cosine" or "dot". The rest is as for `TextEncoder`.
    """

    def __init__(self, backbone: Backbone, poolings: Sequence[str], head: VectorHead, similarity: str) -> None:
        super().__init__(backbone, poolings, head)
        self.similarity = similarity

    def add_loss_weights(self, batch: Mapping[str, Any]) -> Mapping[str, Any]:
        queries = batch["queries"]
        batch = {**batch, "queries": {**queries, "weights": loss_weights(queries, queries["weights"])}}
        is_whole = self.micro_batches == 1 and tf.distribute.get_replica_context().num_replicas_in_sync == 1
        return batch if is_whole else self._with_vector_gradients(batch)

    def objective(self, batch: Mapping[str, Any]) -> Logs:
        query_vectors, passage_vectors = vectors = self._vectors(batch)
        if "vector_gradients" not in batch["queries"]:
            return {"loss": tf.reduce_sum(self._query_losses(query_vectors, passage_vectors, batch["queries"]))}
        products = (each * batch[side]["vector_gradients"] for each, side in zip(vectors, _SIDES, strict=True))
        carrier = tf.add_n([tf.reduce_sum(product) for product in products])
        # It has the value of these rows' loss, and the gradient of the carrier.
        return {"loss": tf.reduce_sum(batch["queries"]["losses"]) + (carrier - tf.stop_gradient(carrier))}

    def _vectors(self, batch: Mapping[str, Any]) -> list[tf.Tensor]:
        """The vectors of the queries and of the passages, with dropout."""
        views = [batch[side] for side in _SIDES]
        if not compat.under_xla():
            return [self({key: view[key] for key in INPUTS}, training=True) for view in views]
        # Here both have one length, and the rows that a step reserves are for all their tokens together.
        joined = {key: tf.concat([view[key] for view in views], axis=0) for key in INPUTS}
        return tf.split(self(joined, training=True), [view["token_ids"].shape[0] for view in views])

    def _query_losses(self, query_vectors: tf.Tensor, passage_vectors: tf.Tensor, queries: Batch) -> tf.Tensor:
        """Each query's weighted loss [Q], from its vector [Q, N] and those of all passages [global P, N]."""
        if self.similarity == "cosine":
            query_vectors = _COSINE_SCALE * tf.math.l2_normalize(query_vectors, axis=1)
            passage_vectors = tf.math.l2_normalize(passage_vectors, axis=1)
        logits = tf.matmul(query_vectors, passage_vectors, transpose_b=True)
        return queries["weights"] * cross_entropy(
            queries["target"], tf.where(queries["competes"], logits, _LEFT_OUT_LOGIT)
        )

    def _with_vector_gradients(self, batch: Mapping[str, Any]) -> Mapping[str, Any]:
        """Adds `vector_gradients` [rows, N] to both views, and `losses` [Q] to the queries."""
        queries, passages = batch["queries"], batch["passages"]
        query_vectors, own_passage_vectors = self._first_pass(batch)
        is_real, passage_count = real_weights(passages)[:, None], tf.shape(queries["competes"])[1]
        placed = tf.math.unsorted_segment_sum(own_passage_vectors * is_real, passages["place"], passage_count)
        passage_vectors = replica_sum(placed)
        with tf.GradientTape() as tape:
            tape.watch([query_vectors, passage_vectors])
            losses = self._query_losses(query_vectors, passage_vectors, queries)
        query_gradients, passage_gradients = tape.gradient(losses, [query_vectors, passage_vectors])
        own_passage_gradients = tf.gather(replica_sum(passage_gradients), passages["place"]) * is_real
        return {
            "queries": {**queries, "vector_gradients": query_gradients, "losses": losses},
            "passages": {**passages, "vector_gradients": own_passage_gradients},
        }

    def _first_pass(self, batch: Mapping[str, Any]) -> list[tf.Tensor]:
        """`_vectors`, a micro-batch at a time. It then winds the seeds of dropout back, for the second pass."""
        seed_state = self.backbone.seeds.state.value
        seed_before = tf.identity(seed_state)
        stacked = stacked_parts(batch, self.micro_batches)
        signature = [tf.float32, tf.float32]
        parts = tf.map_fn(self._compiled(self._vectors), stacked, fn_output_signature=signature, parallel_iterations=1)
        assign_here(seed_state, seed_before)
        return [tf.reshape(part, [-1, part.shape[-1]]) for part in parts]


class EmbeddingStudent(TextEncoder):
    """Learns a teacher's vectors, which are a batch's `labels` [B, N], through one linear layer after its pooling."""

    def add_loss_weights(self, batch: Batch) -> Batch:
        return {**batch, "weights": loss_weights(batch)}

    def objective(self, batch: Batch) -> Logs:
        squared_distances = tf.reduce_sum((self(batch, training=True) - batch["labels"]) ** 2, axis=1)
        return {"loss": tf.reduce_sum(squared_distances * batch["weights"])}

    def fit_projection(self, pooled: np.ndarray, targets: np.ndarray) -> None:
        """Starts the linear layer by ridge regression, so that no step is spent on turning one space into the other.

        Where the rows say nothing, it stays at a scaled identity, which keeps what the student already tells apart.

        Args:
            pooled: The student's pooled states for some rows, [rows, hidden size].
            targets: The teacher's vectors for them, [rows, N].
        """
        (layer,) = self.head.dense_layers
        width = pooled.shape[1]
        identity = np.eye(*layer.kernel.shape) * np.linalg.norm(targets) / np.linalg.norm(pooled)
        penalty = _RIDGE * np.sum(pooled**2) / width * np.eye(width)
        layer.kernel.assign(
            identity + np.linalg.solve(pooled.T @ pooled + penalty, pooled.T @ (targets - pooled @ identity))
        )
