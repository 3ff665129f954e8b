"""Everything that needs a call which only Linux and macOS have."""
