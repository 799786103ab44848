"""Token ids to a model's input: templates, prompts, windows, masking and batches."""
