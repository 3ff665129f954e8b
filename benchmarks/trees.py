"""The trees that scenarios run on. Each is a scratch copy, so a scenario may change it."""

import hashlib
import os
import random
import shutil
import stat
import time
from pathlib import Path

_WORDS = [f"{a}_{b}" for a in ("read", "write", "open", "lock", "page", "node", "list") for b in range(300)]


def generate(root, count):
    """Source-like files of about 4 KB, 20 to a directory, the same for the same count."""
    rng = random.Random(count)
    lines = [f"    {' '.join(rng.choices(_WORDS, k=5))};\n" for _ in range(20_000)]
    for number in range(count):
        leaf = number // 20
        directory = root / f"pkg{leaf % 10}" / f"mod{leaf // 10 % 25}" / f"dir{leaf // 250}"
        if number % 20 == 0:
            directory.mkdir(parents=True)
        body = rng.choices(lines, k=int(rng.expovariate(1 / 80)) + 1)
        (directory / f"file{number}.c").write_text(f"/* file {number} */\n" + "".join(body))
    (root / ".gitignore").write_text("*.o\nbuild/\n")


def copy(source, root):
    shutil.copytree(source, root, symlinks=True, ignore=shutil.ignore_patterns(".git"))


def settle():
    """Let dirty pages reach the disk, and timestamps grow old enough to be trusted."""
    os.sync()
    time.sleep(2.1)


def source_files(root):
    return sorted(path for path in root.rglob("*.c") if not path.is_symlink() and path.is_file())


def digest(root):
    """Of every name, mode, link target and byte."""
    whole = hashlib.sha1()
    for directory, directories, files in os.walk(root):
        directories.sort()
        for name in sorted(directories + files):
            path = Path(directory, name)
            mode = path.lstat().st_mode
            whole.update(repr((str(path.relative_to(root)), mode)).encode())
            if stat.S_ISLNK(mode):
                whole.update(os.fsencode(os.readlink(path)))
            elif stat.S_ISREG(mode):
                whole.update(path.read_bytes())
    return whole.hexdigest()


def disk_usage(directory):
    return sum(path.lstat().st_blocks * 512 for path in directory.rglob("*"))
