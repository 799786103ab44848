"""Queries, passages and judgements of relevance, from tables, BEIR's folders and LlamaIndex's JSON."""
