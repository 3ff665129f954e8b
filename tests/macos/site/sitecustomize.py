"""Python imports this at its start. `scripts/as-macos` puts it on `PYTHONPATH`, to reach every subprocess."""

import simulated_macos

simulated_macos.install()
