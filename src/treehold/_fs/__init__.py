"""The FileSystem protocol and its backends. Every system call on the tree is made here."""
