"""Running `treehold ui`, and a real Chromium to look at it. The screenshot's script and the benchmark use this too."""

import contextlib
import shutil
import subprocess
import sys

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome")


def find_chromium():
    """Return the path of an installed Chromium, or None."""
    return next(filter(None, map(shutil.which, _PROGRAMS)), None)


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    if find_chromium() is None:
        raise SystemExit(f"One of these is needed: {', '.join(_PROGRAMS)}")
    with sync_playwright() as playwright:
        # Only the page under test can be reached, so the browser's own services stay quiet.
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=find_chromium(), args=[only_loopback])


@contextlib.contextmanager
def review_page(root):
    """Serve a root, and give the page's address. The server must stop cleanly, and must have logged no failure."""
    command = [sys.executable, "-P", "-m", "treehold", "-C", root, "ui", "--no-open"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()
            log = server.communicate()[1]
            sys.stderr.write(log)
    assert server.returncode == 0
    assert "Traceback" not in log
