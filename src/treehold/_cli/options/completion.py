"""Shell completion. click completes commands and options, and this adds file names for everything else."""

from click.shell_completion import (
    BashComplete,
    CompletionItem,
    FishComplete,
    ShellComplete,
    ZshComplete,
    add_completion_class,
)


class _FilesByDefault(ShellComplete):
    def get_completions(self, args: list[str], incomplete: str) -> list[CompletionItem]:
        """Return click's completions. If it has none for a word that is no option, let the shell offer files."""
        completions = super().get_completions(args, incomplete)
        if completions or incomplete.startswith("-"):
            return completions
        return [CompletionItem(incomplete, type="file")]


class _Bash(_FilesByDefault, BashComplete):
    pass


class _Zsh(_FilesByDefault, ZshComplete):
    pass


class _Fish(_FilesByDefault, FishComplete):
    pass


def complete_files_by_default() -> None:
    """Replace click's completer for each shell."""
    for completer in (_Bash, _Zsh, _Fish):
        add_completion_class(completer)
