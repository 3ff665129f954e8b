"""The `FileSystem` protocol, and the backends that need no system call of their own."""
