"""What `treehold --help` and `treehold --version` print, and the list of commands.

The help is written out, because click would import every command to make it. A test compares the two.
"""

from treehold._version import VERSION

VERSION_LINE = f"treehold, version {VERSION}"

HELP = """\
Usage: treehold [OPTIONS] COMMAND [ARGS]...

  Checkpoints and undo for a real directory, whatever changes it.

Options:
  -C DIR         Make DIR both the root and the current directory.
  --force        Allow / or the home directory as the root.
  --accept-root  Go on with a root that has been replaced.
  --verbose      Print each operation to stderr, with its duration and sizes.
  --version      Show the version and exit.
  -h, --help     Show this message and exit.

Commands:
  run           Run a command as one step that can be undone.
  undo          Take back a step, by default the latest in effect.
  redo          Take back the undo just made.
  checkpoint    Save the tree as it is now.
  log           List steps, newest first.
  status        Say what has changed lately, and what is not covered.
  show          Print a step, or a path as it was at a revision.
  diff          Print a patch that `git apply` accepts.
  blame         Show the step, author and prompt that wrote each line.
  ui            Review turns and drafts in a browser.
  restore       Make the tree, or some paths, match a revision.
  export        Make a new git branch, with one commit for each step.
  bisect        Find the first step at which a command fails.
  apply         Apply a patch from FILE or stdin, all or nothing.
  replace       Replace text across files, all or nothing.
  draft         Work apart in a named draft, and merge it later.
  push          Save the tree, its history and its drafts on a remote.
  pull          Bring the files and the history forward to the last push.
  clone         Make DIR the same as a workspace on a remote.
  remote        Look after the workspaces on a remote.
  glob          List the paths that match, such as '**/*.py'.
  grep          Search for text or a regular expression.
  index         Bring the search index up to date.
  instructions  Print the instructions that apply to PATH.
  watch         Print changes as they happen, until Ctrl+C.
  sync          Record outside changes, in one bounded pass.
  mcp           Serve the model tools over stdio.
  install       Make each turn of an agent a step that can be undone.
  doctor        Check that agents are recorded and the store is sound.
  hook          What an agent runs once `treehold install` has set it up.
  compact       Drop old checkpoints and history, and give their space back.
  verify        Read everything in the store, and say what is damaged.
  stores        List the stores, and those whose roots are gone.
"""

COMMANDS = tuple(line.split()[0] for line in HELP.partition("Commands:\n")[2].splitlines())
"""Each is a module of `commands/` that defines `command`."""
