import treehold


def test_every_public_name_is_listed():
    public = {name for name in dir(treehold) if not name.startswith("_")} - {
        "testing",
        "tools",
        "integrations",
    }
    assert public == set(treehold.__all__)
