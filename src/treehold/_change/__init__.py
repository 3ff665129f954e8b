"""Plans, the gate that they pass, and the one writer."""
