import json
import os
import struct
import zlib

from playwright.sync_api import expect

from support.notebooks import SALES, as_jupyter_saves
from support.reviews import ORIGINAL, button, edited, file_in, turn
from support.trees import Link, contents, make

ATTACK = "<img src=x onerror=\"document.title='ran'\"><script>document.title='ran'<"


def png(width):
    def chunk(name, data):
        return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, 1, 8, 0, 0, 0, 0))
    return (
        b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(width + 1))) + chunk(b"IEND", b"")
    )


def test_both_layouts_have_colours_word_marks_and_context(ws, root, visit):
    make(root, {"a.py": ORIGINAL})
    turn(ws, "edit", {"a.py": edited(at50="'fifty'\nextra = 1")})
    page = visit("review?step=s1")
    expect(page.locator(".del mark")).to_have_text(["50"])
    expect(page.locator(".add .ts mark")).to_have_text(["'fifty'"])
    button(page, "Show more lines above").click()
    expect(page.locator(".same").first).to_have_text("value_17 = 17")
    button(page, "Show more lines above").click()
    expect(page.locator(".same").first).to_have_text("value_1 = 1")

    page.keyboard.press("s")
    expect(page.locator(".pair:has(.del) .row")).to_have_text(["value_50 = 50", "value_50 = 'fifty'"])
    button(page, "Show more lines below").click()
    expect(page.locator(".pair").last).to_contain_text("value_83 = 83")
    numbers = page.locator(".pair").last.locator(".n").evaluate_all("all => all.map(n => n.dataset.line)")
    assert numbers == ["83", "84"]
    assert page.evaluate("document.documentElement.scrollWidth") <= 900
    expect(visit("review?step=s1").locator(".pair").first).to_be_visible()


def test_renames_images_notebooks_and_changes_without_lines(ws, root, visit):
    make(root, {"old.py": ORIGINAL, "a.png": png(3), "n.ipynb": SALES, "run": b"x\n", "turned": b"file\n"})
    notebook = json.loads(SALES)
    notebook["cells"].insert(
        1, {"cell_type": "code", "source": ["fresh = 1"], "outputs": [{"text": ["shown\n"]}]}
    )
    with ws.record():
        (root / "old.py").unlink()
        (root / "turned").unlink()
        make(root, {"new.py": edited(at3="0"), "a.png": png(7), "n.ipynb": as_jupyter_saves(notebook)})
        make(root, {"run": (b"x\n", 0o755), "blob": b"\0\1", "turned": Link("run")})
    page = visit("review?step=s1")
    expect(page.get_by_alt_text("Before: a.png")).to_have_js_property("naturalWidth", 3)
    expect(page.get_by_alt_text("After: a.png")).to_have_js_property("naturalWidth", 7)
    expect(file_in(page, "blob")).to_contain_text("binary file")
    cells = file_in(page, "n.ipynb")
    expect(cells.locator("h3")).to_have_text(["Cell 2 code, added"])
    expect(cells.locator(".add")).to_have_text(["fresh = 1", "shown"])
    button(cells, "Show as JSON").click()
    expect(cells).to_contain_text('"cell_type"')
    expect(file_in(page, "new.py")).to_contain_text("old.py → new.py")
    expect(file_in(page, "new.py").locator(".add")).to_have_text(["value_3 = 0"])
    expect(file_in(page, "run")).to_contain_text("Only its mode changed")
    expect(file_in(page, "turned").locator(".row")).to_contain_text(["file", "run"])


def test_ignored_files_are_named_and_never_shown(ws, root, visit):
    make(
        root,
        {
            ".gitignore": b".env\ndata/\n",
            ".env": b"secret 0\n",
            "data/a.svg": b"secret",
            "link": Link("data"),
        },
    )
    ws.write_text("plain [1].txt", "shown\n")
    turn(ws, "shell", {".env": b"secret 1\n"})
    ws.write_text(".env", "secret 2\n")
    ws.write_text("data/a.svg", "secret 3\n")
    draft = ws.begin("draft")
    draft.write_text(".env", "secret 4\n")
    draft.write_text("data/a.svg", "secret 5\n")
    undo = ws.undo("s4").step
    with ws.record(author="claude:two") as mixed:
        ws.write_text("data/a.svg", "secret 6\n")
        make(root, {"other": b""})
    views = [
        *(f"review?step=s{number}" for number in (2, 3, 4)),
        *("review?from=s2^", "review?by=claude:one", "review?draft=draft", "review?restore=s2&path=.env"),
        *(f"review?step={undo}", f"review?step={mixed}", "review?by=claude:two", "conflicts?draft=draft"),
        *("files?path=.env", "files?path=.env&at=s2", "files?path=data/a.svg", "files?path=link/a.svg"),
    ]
    for view in views:
        page = visit(view)
        expect(page.get_by_text("its content is never shown").first).to_be_visible()
        expect(page.locator(".file.unloaded")).to_have_count(0)
        assert "secret" not in page.content().replace("may hold secrets", ""), view
    assert page.request.get(page.url.replace("files?", "files/image?")).status == 409
    expect(visit("review?step=s1").locator(".add")).to_have_text(["shown"])


def test_names_prompts_and_contents_stay_text(ws, root, visit):
    svg = b'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><script>document.title="ran"</script></svg>'
    name = f"{ATTACK}.html"
    odd_name = os.fsdecode(b"caf\xe9 #&?.txt")
    files = {
        name: ATTACK.encode() + b"\n",
        "z.svg": svg,
        odd_name: "left\N{RIGHT-TO-LEFT OVERRIDE}\n".encode(),
    }
    turn(ws, ATTACK, files, author=ATTACK)
    page = visit()
    page.locator(".entry").get_by_role("link", name=ATTACK, exact=True).first.click()
    expect(page.get_by_role("heading", level=1)).to_have_text(ATTACK)
    expect(file_in(page, name).locator(".add")).to_have_text([ATTACK])
    expect(page.locator("#f1 .add")).to_have_text(["leftU+202E"])
    picture = file_in(page, "z.svg").get_by_role("img")
    expect(picture).to_have_js_property("naturalWidth", 9)
    assert (
        "sandbox" in page.request.get(picture.evaluate("img => img.src")).headers["content-security-policy"]
    )
    with page.expect_download():
        picture.evaluate("img => location.assign(img.src)")
    assert page.title() != "ran"
    assert page.locator("main script, img[src=x]").count() == 0

    visit("files").get_by_role("link", name="caf").click()
    expect(page.locator(".blame")).to_contain_text("left")
    button(visit("review?step=s1").locator("#f1"), "Reject file").click()
    expect(page.locator("#t1")).to_have_attribute("data-state", "r")
    assert sorted(contents(root)) == [name, "z.svg"]


def test_only_the_files_and_pieces_in_view_are_loaded(ws, visit):
    long = b"".join(b"line %d\n" % number for number in range(1, 5001))
    turn(ws, "many", {"a.txt": long} | {f"b{number:03}.txt": b"x\n" for number in range(200)})
    page = visit("review?step=s1")
    expect(page.locator("#totals")).to_contain_text("+5,200")
    assert page.locator(".row").count() < 500
    page.get_by_role("link", name="b199.txt").click()
    expect(page.locator("#f200 .add")).to_be_in_viewport()
    assert page.locator(".row").count() < 500
    page.locator(".piece").last.evaluate("piece => piece.scrollIntoView()")
    expect(page.get_by_text("line 5000")).to_be_attached()
    page.get_by_label("Filter files").fill("b19")
    expect(page.locator(".file:visible")).to_have_count(10)


def test_a_name_or_a_prompt_cannot_reorder_the_page(ws, visit):
    name = "a\N{RIGHT-TO-LEFT OVERRIDE}txt.exe"
    turn(ws, name, {name: b"content\n"})
    for view in ("", "review?step=s1", "files"):
        page = visit(view)
        expect(page.locator("main")).to_contain_text("a<U+202E>txt.exe")
        assert name not in page.inner_text("body")
    page.locator(".listing a").click()
    page.get_by_label("At", exact=True).fill("s1")
    with page.expect_navigation():
        button(page, "Show").click()
    expect(page.locator(".blame")).to_contain_text("content")


def test_a_deep_path_takes_one_row_of_the_tree(ws, visit):
    turn(ws, "deep", {"a/b/c/one": b"1\n", "a/b/c/d/e/two": b"2\n"})
    expect(visit("review?step=s1").locator("#tree summary")).to_have_text(["a/b/c", "d/e"])
