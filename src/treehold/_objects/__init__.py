"""Content-addressed blobs and trees, and the differences between trees.

An `entry` says what is at one path, and a `tree` lists a directory's entries. `blobs` reads and stores the bytes of
both files and trees, in the forms that `rows` describes. New objects wait in a `buffer`.
"""
