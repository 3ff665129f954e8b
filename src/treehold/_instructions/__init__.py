"""Directory instructions, and the conversations that track them."""
