"""The names of the files that make up one SQLite database."""

HEADER = b"SQLite format 3\0"
SHARED_MEMORY_SUFFIX = "-shm"
"""This side file holds no data. SQLite builds it again from the write-ahead log."""
SIDE_SUFFIXES = ("-wal", SHARED_MEMORY_SUFFIX, "-journal")


def main_file(path: str) -> str:
    """Return the database that a path would be a side file of, or else the path itself."""
    for suffix in SIDE_SUFFIXES:
        if path.endswith(suffix) and not f"/{path}".endswith(f"/{suffix}"):
            return path.removesuffix(suffix)
    return path


def database_files(database: str) -> list[str]:
    """Return the path of a database, and then those that its side files would have."""
    return [database, *(database + suffix for suffix in SIDE_SUFFIXES)]
