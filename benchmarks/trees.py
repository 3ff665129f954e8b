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


def warm(root):
    """Read everything, so that each contestant finds it in the page cache: some machines evict idle pages."""
    for directory, _, files in os.walk(root):
        for name in files:
            if stat.S_ISREG(os.lstat(path := os.path.join(directory, name)).st_mode):
                Path(path).read_bytes()
    os.sync()


def source_files(root):
    return sorted(path for path in root.rglob("*.c") if not path.is_symlink() and path.is_file())


def digest(root, known=None):
    """Of every name, mode, link target and byte. `known` remembers files by inode and ctime, to save reading."""
    whole, known = hashlib.sha1(), {} if known is None else known
    for directory, directories, files in os.walk(root):
        directories.sort()
        for name in sorted(directories + files):
            found = os.lstat(path := f"{directory}/{name}")
            whole.update(b"%s\0%d\0" % (os.fsencode(path), found.st_mode))
            if stat.S_ISLNK(found.st_mode):
                whole.update(os.fsencode(os.readlink(path)))
            elif stat.S_ISREG(found.st_mode):
                if (key := (found.st_ino, found.st_ctime_ns, found.st_size)) not in known:
                    known[key] = hashlib.sha1(Path(path).read_bytes()).digest()
                whole.update(known[key])
    return whole.hexdigest()


def disk_usage(directory):
    return sum(path.lstat().st_blocks * 512 for path in directory.rglob("*"))
