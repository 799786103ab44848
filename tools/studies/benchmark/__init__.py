"""`benchmark` with BERT-base on single tasks, beside `transformers` on the same rows."""
