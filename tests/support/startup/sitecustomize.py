"""Every Python that the cluster tests start runs this first."""

import gc
import os
import sys

# Those processes spend most of their short lives on imports, and a fifth of their time in collecting garbage meanwhile.
gc.set_threshold(1_000_000)

if os.environ.get("JAT_PRETEND_CARDS") and any(word.endswith("default_worker.py") for word in sys.orig_argv):
    from tests.support.pretend_card import pretend_card

    _for_life = pretend_card()
    _for_life.__enter__()
