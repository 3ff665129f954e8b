"""Decoding: which encoding is chosen, and that no choice changes bytes that an edit does not name."""

import codecs
import random
import subprocess
import sys

import pytest

from treehold._errors import EncodingError, InvalidArgumentError
from treehold._text.document import Document, Splice
from treehold._text.encoding import check_encoding, decode, encode_new
from treehold._text.merge import merge_bytes
from treehold._text.patch.apply import apply_patch
from treehold._text.patch.parse import parse_patch

CODE = "static int save_order(struct order *order, const char *path) {\n    return write(order, path);\n}\n"
RUSSIAN = "Проверка прав пользователя перед сохранением заказа"
JAPANESE = "注文を保存する前に、ユーザーの権限を確認して一覧を表示する"
SAMPLES = [
    ("cp1251", RUSSIAN),
    ("koi8-r", RUSSIAN),
    ("cp866", RUSSIAN),
    ("cp1251", "Перевірка прав користувача перед збереженням замовлення"),
    ("cp1250", "Sprawdź uprawnienia użytkownika, zanim zamówienie zostanie wysłane do księgowości"),
    ("iso8859-2", "Před uložením objednávky ověří, že uživatel má všechna oprávnění"),
    ("cp1252", "Prüft die Rechte des Benutzers, bevor die Änderung übernommen wird"),
    ("cp1252", "Vérifie les droits de l\u2019utilisateur avant de créer la commande"),
    ("cp1252", "Copyright © 2020 Acme Ltd"),
    ("cp1253", "Έλεγχος των δικαιωμάτων του χρήστη πριν από την αποθήκευση"),
    ("cp1254", "Sipariş kaydedilmeden önce kullan\u0131c\u0131n\u0131n yetkileri doğrulan\u0131r"),
    ("cp1255", "בדיקת הרשאות המשתמש לפני שמירת ההזמנה"),
    ("cp1256", "التحقق من صلاحيات المستخدم قبل حفظ الطلب"),
    ("cp874", "ตรวจสอบสิทธิ์ของผู้ใช้ก่อนบันทึกคำสั่งซื้อ"),
    ("cp932", JAPANESE),
    ("euc_jp", JAPANESE),
    ("gbk", "保存订单之前先检查用户的权限"),
    ("big5", "儲存訂單之前先檢查使用者的權限"),
    ("euc_kr", "주문을 저장하기 전에 사용자의 권한을 확인합니다"),
]
SECOND_CODES = b"\xfb\xfc\x87\x9a"
"""Two characters of cp932 that Python writes with other bytes."""


def patch_of(text):
    return parse_patch(text)[0]


@pytest.mark.parametrize("copies", [0, 1, 3000])
@pytest.mark.parametrize(("codec", "comment"), SAMPLES, ids=[codec for codec, _ in SAMPLES])
def test_one_comment_is_enough_to_tell_the_encoding_however_much_code_comes_first(codec, comment, copies):
    text = f"{CODE * copies}// {comment}\n{CODE}"
    decoded = decode(text.encode(codec))
    assert decoded.text[-300:] == text[-300:]
    assert decoded.is_guessed


def test_new_text_is_written_in_the_guessed_encoding_or_refused():
    document = Document.of(f"// {RUSSIAN}".encode("cp1251"))
    with pytest.raises(EncodingError, match=r"cp1251, cannot hold '\\xe9'"):
        document.appended("café")
    assert not document.wrote_guessed_text
    assert document.appended("\n// Новый") == f"// {RUSSIAN}\n// Новый".encode("cp1251")
    assert document.wrote_guessed_text


def test_text_that_is_only_written_back_is_not_new():
    document = Document.of(f"a // {RUSSIAN} b\n".encode("cp1251"))
    document.rewritten(f"c // {RUSSIAN} d\n")
    assert not document.wrote_guessed_text


@pytest.mark.parametrize(
    "head",
    [
        "# -*- coding: latin-1 -*-\n",
        "#!/usr/bin/ruby\r\n# encoding: ISO-8859-1\r\n",
        "\n# vim: set fileencoding=latin1 :\n",
        "/* -*- mode: c; coding: iso-latin-1-unix -*- */\n",
        "<?xml version='1.0' encoding='ISO-8859-1'?>\n",
        '<meta charset="iso-8859-1">\n',
        '<!DOCTYPE html>\n<html lang="en"><head><title>A > B</title>\n<META CHARSET=latin1>\n',
        '<html><meta content="text/html; charset=iso-8859-1" http-equiv="Content-Type">\n',
        '@charset "iso-8859-1";\n',
    ],
)
def test_a_declaration_counts_even_in_an_ascii_file(head):
    document = Document.of(head.encode())
    assert document.appended("½") == head.encode() + b"\xbd"
    assert not document.wrote_guessed_text
    assert encode_new(head + "½") == head.encode() + b"\xbd"
    assert decode(head.encode() + b"\xbd").text == head + "½"


@pytest.mark.parametrize(
    "head",
    [
        'open(f, encoding="latin-1")\n',
        "import io\nf = io.open(name, encoding=latin1)\n",
        "import io\n# coding: latin-1\n",
        "#\n#\n# coding: latin-1\n",
        "PAGE = '<meta charset=\"iso-8859-1\">'\n",
        "HEADER = '# -*- coding: latin-1 -*-'\n",
        'XML = \'<?xml version="1.0" encoding="latin-1"?>\'\n',
        "<!-- <meta charset=latin1> -->\n<p>",
        "<script>write('<meta charset=latin1>')</script>",
        "<?php if ($a > 1) echo '<meta charset=latin1>'; ?>",
        '<meta name="description" content="how to use charset=latin1">',
        "<p>Write <meta charset=latin1> first.",
        *(
            f"# coding: {name}\n"
            for name in ("utf-7", "utf-16", "iso-2022-jp", "iso2022_kr", "hz", "cp037", "shift_jis_2004")
        ),
        *(f"# coding: {name}\n" for name in ("rot13", "hex", "unicode_escape", "idna", "no-such")),
    ],
)
def test_a_mention_or_an_unfit_codec_declares_nothing(head):
    assert Document.of(head.encode()).appended("½") == (head + "½").encode()


@pytest.mark.parametrize(
    "head", ["# coding: utf-8\n#", "# coding: ascii\n#", "# coding: euc-jp\n#", "s = '<meta charset=latin1>"]
)
def test_the_bytes_win_over_a_false_declaration(head):
    text = f"{head} {RUSSIAN}\n"
    assert decode(text.encode("cp1251")).text == text


def test_utf8_wins_over_a_stale_declaration_but_counts_as_a_guess():
    decoded = decode("# coding: latin-1\n# café\n".encode())
    assert (decoded.encoding, decoded.is_guessed) == ("utf-8", True)


@pytest.mark.parametrize(("old", "new"), [("latin-1", "utf-8"), ("utf-8", "latin-1")])
def test_an_ascii_file_takes_the_encoding_that_an_edit_declares(old, new):
    text = f"# coding: {new}\n# café\n"
    assert Document.of(f"# coding: {old}\n".encode()).rewritten(text) == text.encode(new)


@pytest.mark.parametrize("data", [b"a+AGE-b", b"\x1b$B0!\x1b(B", b"~{<:Ky~}"])
def test_ascii_is_never_read_as_an_escape_sequence(data):
    assert decode(data).text == data.decode()
    assert decode(data + b" caf\xe9").text.startswith(data.decode())


@pytest.mark.parametrize(
    ("data", "encoding", "name"),
    [
        ("é\n".encode("utf-16-le"), "utf-16", "utf-16-le"),
        ("é\n".encode("utf-16-be"), "UTF-16BE", "utf-16-be"),
        ("\ufeffé\n".encode("utf-16-be"), "utf-16", "utf-16"),
        ("\ufeffé\n".encode("utf-16-le"), "utf-16-le", "utf-16"),
        ("\ufeffé\n".encode(), "utf8", "utf-8-sig"),
        ("é\n".encode(), "utf-8-sig", "utf-8"),
        ("é\n".encode("cp037"), "cp037", "cp037"),
        ("é\n".encode("mac-roman"), "mac-roman", "mac-roman"),
    ],
)
def test_a_given_encoding_is_used_and_its_mark_is_kept(data, encoding, name):
    document = Document.of(data, encoding)
    assert (document.text, document.decoded.encoding, document.decoded.is_guessed) == ("é\n", name, False)
    assert document.appended("ü") == data + "ü".encode(document.decoded.codec)


@pytest.mark.parametrize(("data", "encoding"), [(b"abc", "utf-16"), (b"\x1b$B0", "iso2022_jp")])
def test_bytes_that_do_not_fit_a_given_encoding_are_refused(data, encoding):
    with pytest.raises(EncodingError, match="do not fit"):
        decode(data, encoding)


@pytest.mark.parametrize("encoding", ["", "no-such", "base64", "rot13", "unicode_escape", "a\0", "\udc80", 8])
def test_only_text_encodings_can_be_given(encoding):
    for call in (check_encoding, lambda name: decode(b"", name), lambda name: encode_new("", name)):
        with pytest.raises(InvalidArgumentError):
            call(encoding)


def test_a_new_or_empty_file_gets_the_mark_of_its_encoding():
    assert encode_new("é", "utf-8-sig") == codecs.BOM_UTF8 + b"\xc3\xa9"
    assert Document.of(b"", "utf-16").appended("é") == b"\xff\xfe\xe9\0"


@pytest.mark.parametrize(
    ("text", "encoding"), [("# coding: ascii\né", None), ("¥", "euc_jp"), ("\udc80", None)]
)
def test_a_new_file_refuses_what_its_encoding_cannot_hold(text, encoding):
    with pytest.raises(EncodingError, match="cannot hold"):
        encode_new(text, encoding)


def test_utf8_with_a_stray_byte_is_still_utf8():
    data = f"// {RUSSIAN} ".encode() + b"\xff\n"
    document = Document.of(data)
    assert RUSSIAN in document.text
    assert document.appended("é") == data + "é".encode()


@pytest.mark.parametrize(
    ("middle", "encoding"), [(SECOND_CODES, "cp932"), (b"\x81\x8d", "cp1252"), (b"\xff", "utf-8")]
)
def test_unusual_bytes_survive_a_change_at_both_ends_of_their_line(middle, encoding):
    document = Document.of(b"a " + middle + b" b\n", encoding)
    assert document.rewritten("c" + document.text[1:-2] + "d\n") == b"c " + middle + b" d\n"


@pytest.mark.parametrize("seed", range(200))
def test_an_edit_changes_no_byte_that_it_does_not_name(seed):
    rng = random.Random(seed)
    codec, comment = rng.choice([*SAMPLES, ("utf-8", RUSSIAN), ("utf-8-sig", JAPANESE)])
    noise = [SECOND_CODES, b"\x81", b"\x98", b"\xff", b"\xa2\xcc", b"\x8f\xa2\xb7", b"\xf9\xfa"]
    lines = []
    for number in range(6):
        words = comment[: rng.randrange(len(comment))].encode(codec)
        damage = rng.choice([b"", b"", rng.choice(noise), bytes(rng.choices(range(128, 256), k=3))])
        lines.append(words + damage + b"    <%d>" % number + rng.choice([b"\n", b"\r\n"]))
    data = b"".join(lines)
    old = f"<{rng.randrange(6)}>"
    expected = data.replace(old.encode(), b"new")

    for encoding in (None, codec, rng.choice(["cp932", "cp950", "cp1252", "gbk", "utf-8", "ascii"])):
        document = Document.of(data, encoding)
        start = document.text.index(old)
        assert document.spliced([Splice(start, start + len(old), "new")]) == expected
        assert document.rewritten(document.text.replace(old, "new")) == expected
        line = document.text.split("\n")[int(old[1])]
        patch = patch_of(f"--- a/f\n+++ b/f\n@@\n-{line}\n+{line.replace(old, 'new')}\n")
        assert apply_patch(data, patch, encoding) == (expected, True, None)


@pytest.mark.parametrize("seed", range(50))
def test_a_merge_is_exact_though_each_side_is_guessed_differently(seed):
    rng = random.Random(seed)
    first, middle, last = (comment.encode(codec) for codec, comment in rng.sample(SAMPLES, 3))
    middle = middle[:4] + rng.choice([SECOND_CODES, b"\xff"])
    shape = b"%b\n-\n%b\n-\n%b\n"
    sides = [shape % (top, middle, bottom) for top, bottom in [(b"a", b"b"), (first, b"b"), (b"a", last)]]
    assert merge_bytes(*sides) == shape % (first, middle, last)


def test_a_merge_is_exact_though_one_side_looks_like_damaged_utf8():
    added = RUSSIAN.encode()
    assert merge_bytes(b"a\n\xe9\nb\n", added + b"\n\xe9\nb\n", b"a\n\xe9\nB\n") == added + b"\n\xe9\nB\n"


def test_a_patch_reports_new_text_in_a_guessed_encoding():
    data = f"// {RUSSIAN}\n".encode("cp1251")
    patch = patch_of(f"--- a/f\n+++ b/f\n@@\n // {RUSSIAN}\n+// Новый\n")
    expected = data + "// Новый\n".encode("cp1251")
    assert apply_patch(data, patch) == (expected, True, "cp1251")
    assert apply_patch(data, patch, "cp1251") == (expected, True, None)


def test_a_new_file_follows_its_declaration_unless_git_wrote_the_patch():
    text = "--- /dev/null\n+++ b/f\n@@ -0,0 +1,2 @@\n+# coding: latin-1\n+é\n"
    assert apply_patch(b"", patch_of(text)).data.endswith(b"\n\xe9\n")
    assert apply_patch(b"", patch_of("diff --git a/f b/f\n" + text)).data.endswith("\né\n".encode())


def test_utf8_does_not_load_the_detector():
    program = (
        "import sys, treehold._text.encoding as e; e.decode(b'\\xc3\\xa9'); print('chardet' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program]) == b"False\n"
