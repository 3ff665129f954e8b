"""The review page in Chromium. Times run from the start of a navigation to the frame that shows the result."""

import time

from benchmarks.measure import Samples, versus
from tests.support.browser import chromium, review_page
from treehold import Workspace

_STEPS = 10_000
_FILES = 1_000
_DIFF_LINES = 20_000
# This runs before a page's own scripts. `shown(selector)` gives the time of the first frame that has a match.
_STOPWATCH = """
window.shown = (selector) => new Promise((resolve) => {
  const look = () => document.querySelector(selector)
    ? setTimeout(() => resolve([performance.now(), Date.now()]))
    : requestAnimationFrame(look);
  requestAnimationFrame(look);
});
if (location.hash) window.firstShown = shown(decodeURIComponent(location.hash.slice(1)));
"""
_USABLE = ".file:has(.add) [data-do=reject]:not([hidden])"


def _source(name, lines, version):
    return "".join(f"{name}_{number} = compute({number}, 'version {version}')\n" for number in range(lines))


def _turn(workspace, label, files):
    with workspace.record(author="claude:benchmark", label=label) as step:
        for path, text in files.items():
            (workspace.root / path).parent.mkdir(parents=True, exist_ok=True)
            (workspace.root / path).write_text(text)
    return step.id


def _make_history(workspace):
    """Record the small turns, and return the ids of two large ones that follow them."""
    for number in range(_STEPS - 3):
        _turn(workspace, f"Turn {number}", {f"small/{number % 20}.py": _source("value", 5, number)})
    many = [f"package{number % 40}/module{number}.py" for number in range(_FILES)]
    unchanged = _source("same", 200, 0)
    half = _DIFF_LINES // 2
    old = {path: unchanged + _source(f"item{number}", 5, 0) for number, path in enumerate(many)}
    _turn(workspace, "Start", old | {"long.py": _source("line", half, 0)})
    new = {path: unchanged + _source(f"item{number}", 5, 1) for number, path in enumerate(many)}
    return _turn(workspace, "Many files", new), _turn(
        workspace, "Long diff", {"long.py": _source("line", half, 1)}
    )


def _time_view(page, address, selector, repeats, *, start="about:blank"):
    """Time a view. From a blank tab, that includes Chromium's start of a process for the site."""
    samples = Samples()
    for _ in range(repeats):
        page.goto(start)
        page.goto(f"{address}#{selector}")
        samples.seconds.append(page.evaluate("firstShown")[0] / 1e3)
        # The counts of lines come later. They must not still be taking the server's time during the next sample.
        page.wait_for_function("() => !document.querySelector('#totals:empty, .entry [data-load]')")
    return samples


def _time_news(page, address, workspace, repeats):
    """Time from a write during a turn to the timeline naming the file."""
    samples = Samples()
    page.goto(address)
    for number in range(repeats):
        with workspace.record(author="claude:benchmark", label="Live") as step:
            page.locator(f"[data-row={step.id}] .busy").wait_for()
            page.evaluate("selector => { window.news = shown(selector) }", f"[data-row={step.id}] .counts")
            start = time.time()
            (workspace.root / f"live{number}.py").write_text("x = 1\n")
            samples.seconds.append(page.evaluate("news")[1] / 1e3 - start)
    return samples


def review_page_speed(bench):
    """It makes its own tree. The peer for the long diff is the same browser loading its patch as plain text."""
    root = bench.scratch / "reviewed"
    with Workspace.open(root, watch="always") as workspace:
        many, long = _make_history(workspace)
        patch = bench.scratch / "long.txt"
        patch.write_text(workspace.diff(step=long).patch())
    with Workspace.open(root) as workspace, review_page(root) as address, chromium() as browser:
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        page.add_init_script(_STOPWATCH)
        plain = Samples()
        for _ in range(bench.repeats):
            page.goto("about:blank")
            plain.call(page.goto, patch.as_uri())
        views = {
            "timeline": _time_view(page, address, ".entry", bench.repeats),
            "timeline_by_link": _time_view(
                page, address, ".entry", bench.repeats, start=f"{address}comments"
            ),
            "many_files": _time_view(page, f"{address}review?step={many}", _USABLE, bench.repeats),
            "long_diff": _time_view(page, f"{address}review?step={long}", _USABLE, bench.repeats),
            "new_change": _time_news(page, address, workspace, bench.repeats),
        }
    figures = {}
    for name, samples in views.items():
        own = versus(samples, plain, "the patch as plain text") if name == "long_diff" else samples.figures()
        own["first_ms"] = round(samples.seconds[0] * 1e3, 3)
        figures |= {f"{name}_{key}": value for key, value in own.items()}
    return figures


SCENARIOS = [review_page_speed]
