"""A product's directory in a Git repository."""

from collections.abc import Callable
from pathlib import Path

from support.processes import Argument, Result, run
from support.tools import require

_ISOLATED = {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"}


class Git:
    def __init__(self, folder: Path) -> None:
        """Makes the folder a repository, with what it holds as the first commit of `main`."""
        self.folder = folder
        self("init", "--quiet", "--initial-branch=main")
        self.commit()

    def __call__(self, *arguments: Argument, check: bool = True) -> Result:
        identity = ("-c", "user.name=Test", "-c", "user.email=test@example.com")
        return run(require("git"), *identity, *arguments, cwd=self.folder, env=_ISOLATED, check=check)

    def commit(self) -> None:
        self("add", "--all")
        self("commit", "--quiet", "--message=A change")

    def revert(self) -> None:
        self("revert", "--no-edit", "HEAD")

    def merge_both(self, one: Callable[[], object], other: Callable[[], object]) -> list[str]:
        """Makes each change on a branch of its own and merges them. Returns the files in conflict."""
        self("branch", "other")
        for branch, change in [("other", other), ("main", one)]:
            self("switch", "--quiet", branch)
            change()
            self.commit()
        self("merge", "--no-edit", "other", check=False)
        return self("diff", "--name-only", "--diff-filter=U").stdout.split()
