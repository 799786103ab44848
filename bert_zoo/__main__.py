"""`python -m bert_zoo` is `bert-zoo`."""

from bert_zoo.cli.commands import main

raise SystemExit(main())
