"""Finding the encoding that a file declares for itself.

A declaration counts only at the place where its language gives it a meaning. Code or prose that
mentions an encoding elsewhere declares nothing.
"""

import re

_HEAD_SIZE = 1024
_HTML_HEAD_SIZE = 4096
_MARKUP_START = re.compile(rb"\s{0,256}<")

# Few files get as far as these patterns, so `re` compiles them on first use and not at start-up.
_NAME = rb"([A-Za-z][-\w.]{1,40})"
_CSS_RULE = rb"""@charset ["']""" + _NAME
_XML_DECLARATION = rb"""<\?xml\s[^>]*?\bencoding\s*=\s*["']""" + _NAME
# Python and Ruby read line 1, and line 2 if line 1 is blank or a comment (PEP 263).
_CODING_COMMENT = rb"(?:[ \t\f]*(?:#.*|\r)?\n)??[ \t\f]*#.*?coding[:=][ \t]*" + _NAME
# Emacs reads line 1, or line 2 after a shebang, in the comment syntax of any language.
_EMACS_COMMENT = rb"(?:#!.*\n)?[ \t]*(?://|/\*|\(\*|<!--|--|\.\.|[;%!]).*?-\*-.*?\bcoding:[ \t]*" + _NAME
_HTML_TOKEN = (
    rb"(?is)\s*(?:<!--.*?(?:-->|\Z)|<[?%].*?(?:[?%]>|\Z)"  # a comment, or code for a server
    rb"|<(script|style|title)\b.*?(?:</\1\s*>|\Z)"  # an element whose content is not markup
    rb"""|(?P<tag><(?:[^>"']|"[^"]*"|'[^']*')*+>))"""
)
_META_CHARSET = rb"""(?i)<meta(?:[^"']|"[^"]*"|'[^']*')*?\scharset\s*=\s*["']?""" + _NAME
_META_CONTENT_TYPE = rb"""(?is)<meta(?=.*\shttp-equiv\s*=\s*["']?content-type).*?\bcharset\s*=\s*""" + _NAME


def declared_encoding(data: bytes) -> str | None:
    """Return the name of the encoding that a file declares, which Python may not know, or None.

    A search calls this for every file that it decodes, so each pattern is behind a cheap test.
    """
    if data.find(b"coding", 0, _HEAD_SIZE) >= 0:
        head = data[:_HEAD_SIZE]
        if match := re.match(_XML_DECLARATION, head):
            return match[1].decode()
        if match := re.match(_CODING_COMMENT, head) or re.match(_EMACS_COMMENT, head):
            return _without_emacs_affixes(match[1].decode())
    if _MARKUP_START.match(data):
        return _html_charset(data[:_HTML_HEAD_SIZE])
    if data.startswith(b"@charset"):
        match = re.match(_CSS_RULE, data)
        return match[1].decode() if match else None
    return None


def _without_emacs_affixes(name: str) -> str:
    """Turn a name such as `iso-latin-1-unix` into `latin-1`."""
    return re.sub(r"^iso-(?=latin)|-(?:unix|dos|mac)$", "", name)


def _html_charset(head: bytes) -> str | None:
    """Return the charset of the first `<meta>` that has one. The search ends where the page's text begins."""
    if b"charset" not in head.lower():
        return None
    token_pattern = re.compile(_HTML_TOKEN)
    position = 0
    while token := token_pattern.match(head, position):
        tag = token["tag"] or b""
        if match := re.match(_META_CHARSET, tag) or re.match(_META_CONTENT_TYPE, tag):
            return match[1].decode()
        position = token.end()
    return None
