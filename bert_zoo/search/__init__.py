"""What `finetune --retrieval` and `finetune --ranking` train on, and how."""
