"""The model that `finetune` trains for a task, and the twin that fits its temperature."""
