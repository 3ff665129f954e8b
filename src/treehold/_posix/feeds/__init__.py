"""The change feeds of a directory on this machine: inotify on Linux, and watchfiles elsewhere."""
