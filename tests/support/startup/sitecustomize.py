"""Every Python that the cluster tests start runs this first.

Those processes spend most of their short lives on imports, and a fifth of their time in collecting garbage meanwhile.
"""

import gc

gc.set_threshold(1_000_000)
