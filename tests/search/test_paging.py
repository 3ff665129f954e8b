"""The text form of a cursor."""

import pytest

from treehold import InvalidArgumentError
from treehold._search.paging import decode_cursor, encode_cursor


@pytest.mark.parametrize("data", [b"", b"a", b"ab", b"abc", b"\xff\xfe/\0"])
def test_a_cursor_gives_back_its_bytes(data):
    assert decode_cursor(encode_cursor(data)) == data


@pytest.mark.parametrize("cursor", ["Y", "YQ==", "YR", "Y Q", "YQ\n", "//4", "\xe9"])
def test_only_the_exact_form_is_a_cursor(cursor):
    assert decode_cursor(cursor) is None


@pytest.mark.parametrize("cursor", ["", "YQ", "\xe9", b"YQ", 7])
def test_a_query_refuses_what_is_not_its_cursor(ws, cursor):
    with pytest.raises(InvalidArgumentError, match="cursor"):
        ws.glob("*", cursor=cursor)
