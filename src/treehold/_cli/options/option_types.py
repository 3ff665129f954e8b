"""The types of numeric options. Their upper bound keeps a value within what the library accepts."""

import click

_MAX_COUNT = 1 << 60

COUNT = click.IntRange(0, _MAX_COUNT)
POSITIVE_COUNT = click.IntRange(1, _MAX_COUNT)
