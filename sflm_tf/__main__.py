"""`python -m sflm_tf` is `sflm`."""

from sflm_tf.cli import main

raise SystemExit(main())
