"""The public facade. It checks arguments and delegates."""
