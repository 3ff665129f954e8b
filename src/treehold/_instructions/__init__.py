"""Instruction files such as `AGENTS.md`, and the conversations that track which a model has been given."""
