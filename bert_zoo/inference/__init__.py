"""Using a finished model: `bert_zoo.Model`, batched running and SavedModel export."""
