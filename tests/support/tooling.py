"""Calling the model tools."""

import json


def ok(box, tool, **arguments):
    result = box.call(f"workspace_{tool}", arguments)
    assert not result.is_error, result.text
    return result.data


def code(box, tool, **arguments):
    return box.call(f"workspace_{tool}", arguments).error["code"]


def write(path, text):
    return {"op": "write_text", "path": path, "text": text}


def replace(path, old, new):
    return {"op": "replace", "path": path, "old": old, "new": new}


def within(box, tool, budget, **arguments):
    """The data of a call, both of whose forms hold the budget however they are escaped."""
    result = box.call(f"workspace_{tool}", arguments | {"max_bytes": budget})
    assert not result.is_error, result.text
    assert max(len(json.dumps(result.data)), len(json.dumps(result.text))) <= budget
    return result.data


def pages(box, tool, key, budget, **arguments):
    items, cursors = [], [None]
    while True:
        data = within(box, tool, budget, cursor=cursors[-1], **arguments)
        items += data[key]
        if not data.get("truncated"):
            return items
        assert data[key] and data["next_cursor"] not in cursors
        cursors.append(data["next_cursor"])
