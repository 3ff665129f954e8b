"""How much a run of the tests tries. `CONTRIBUTING.md` says when to ask for more."""

import os

IS_LONG = os.environ.get("TREEHOLD_LONG") == "1"
"""The sweeps try every case."""
IS_THOROUGH = IS_LONG or "SEEDS" in os.environ or os.environ.get("TREEHOLD_THOROUGH") == "1"
"""The slow tests run, with every seed and the whole of each sample. `.ci/run` asks for this."""
PLAIN_SHARE = 1 / 3
"""The share of the seeds, of the cases of a `sampled` test, and of each sample of faults, that a plain run tries."""
