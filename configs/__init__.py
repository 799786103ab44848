"""Shipped encoders, tasks and recipes; installed as `bert_zoo.configs`."""
