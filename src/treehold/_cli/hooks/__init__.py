"""Agent hooks: each turn of an agent becomes one step."""
