"""The options and arguments that several commands have in common, and the output that goes with them."""
