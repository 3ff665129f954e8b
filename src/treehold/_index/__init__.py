"""The search index, which tells a search which stored contents cannot match.

`segment` is its file format, and `index` answers queries. `build` adds contents to it, and `background` does that
from a long-lived process. `summaries` lets a search pass over whole directories. The index is only a cache: losing
any part of it makes a search slower, and never changes its result.
"""
