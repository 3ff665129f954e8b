"""Make docs/images/review.png, by reviewing a small project in Chromium. Run it with .venv/bin/python."""

import os
import sys
import tempfile
from pathlib import Path

from treehold import Workspace

REPOSITORY = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(REPOSITORY / "tests"))

from support.browser import chromium, review_page  # noqa: E402

FILES = {
    ".gitignore": ".env\n",
    ".env": "PAYMENTS_KEY=made-up\n",
    "README.md": "# shop\n\nCarts, prices and orders.\n",
    "shop/cart.py": '''"""A customer's cart."""

from dataclasses import dataclass, field

from shop.prices import price_of


@dataclass
class Cart:
    """The items that a customer has chosen, by product."""

    items: dict[str, int] = field(default_factory=dict)

    def add(self, product: str, count: int = 1) -> None:
        self.items[product] = self.items.get(product, 0) + count

    def remove(self, product: str) -> None:
        del self.items[product]

    def is_empty(self) -> bool:
        return not self.items

    def total(self) -> float:
        """Return the price of all the items."""
        prices = [price_of(product) * count for product, count in self.items.items()]
        return round(sum(prices), 2)
''',
    "shop/prices.py": 'PRICES = {"tea": 4.5, "cup": 12.0}\n\n\ndef price_of(product):\n    return PRICES[product]\n',
    "shop/tax.py": "RATE = 0.2\n",
    "tests/test_cart.py": "from shop.cart import Cart\n\n\ndef test_empty():\n    assert Cart().total() == 0\n",
}


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def make_project(root):
    """Write a project, and record a turn in it. Return the turn's id."""
    for name, text in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    prompt = "Keep money as Decimal, and add discount codes to the cart"
    with Workspace.open(root) as ws, ws.record(author="claude:7f3a91", label=prompt) as turn:
        cart = root / "shop/cart.py"
        edit(
            cart,
            "field\n\nfrom",
            "field\nfrom decimal import Decimal\n\nfrom shop.discounts import discount_for\nfrom",
        )
        edit(cart, "total(self) -> float", 'total(self, code: str = "") -> Decimal')
        edit(cart, "round(sum(prices), 2)", "round(sum(prices) * (1 - discount_for(code)), 2)")
        edit(root / "shop/prices.py", '4.5, "cup": 12.0', 'Decimal("4.50"), "cup": Decimal("1.20")')
        edit(root / "shop/prices.py", "PRICES = ", "from decimal import Decimal\n\nPRICES = ")
        (root / "shop/discounts.py").write_text(
            'from decimal import Decimal\n\n\ndef discount_for(code):\n    return Decimal("0.1") if code else 0\n'
        )
        (root / "shop/tax.py").rename(root / "shop/taxes.py")
        edit(root / "tests/test_cart.py", "== 0\n", '== 0\n    assert Cart().total("SPRING") == 0\n')
        edit(root / "README.md", "prices", "prices, discounts")
        edit(root / ".env", "made-up", "made-up-too")
    return turn.id


def main():
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TREEHOLD_HOME"] = f"{scratch}/data"
        root = Path(scratch, "shop")
        turn = make_project(root)
        with review_page(root) as address, chromium() as browser:
            page = browser.new_page(viewport={"width": 1200, "height": 760}, device_scale_factor=1.5)
            page.goto(f"{address}review?step={turn}")
            page.locator("#f0").get_by_role("button", name="Keep hunk").first.click()
            page.get_by_role("button", name="Comment on line 28").click()
            page.get_by_role("textbox", name="Comment").fill(
                "An unknown code should be an error, not 10% off."
            )
            page.get_by_role("button", name="Add comment").click()
            page.get_by_text("not sent").wait_for()
            page.get_by_text("0 of 7 reviewed").wait_for()
            page.mouse.move(0, 0)
            page.evaluate("scrollTo(0, 0)")
            page.screenshot(path=REPOSITORY / "docs/images/review.png")


if __name__ == "__main__":
    main()
