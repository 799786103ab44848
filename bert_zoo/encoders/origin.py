"""Origin, and BORT at other sizes."""

from bert_zoo.encoders.variant import Variant


class Origin(Variant):
    """Google's BERT: it overrides nothing."""
