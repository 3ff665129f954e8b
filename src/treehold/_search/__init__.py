"""Listing, globbing and searching files.

Everything here goes through one `walk.Walker`, which takes directories from a source (`sources`) and asks a
filter which entries to keep. `listing` has the filter of `list` and `tree`, and `glob_filter` that of `glob` and
`search`. A search then reads the files (`scan`, sped up by `prefilter` and the index) and finds the matches in
each (`match`). `query` puts these together, and `paging` cuts the results into pages.
"""
