"""The project's Markdown pages, and the code in them."""

import os
import re
from pathlib import Path
from textwrap import dedent

from support import REPOSITORY
from support.binary import binary
from support.processes import Process, Result, run

PAGES = sorted(page for pattern in ("*.md", "docs/**/*.md", "examples/**/*.md") for page in REPOSITORY.glob(pattern))
RUNNABLE = ("sh", "console", "python", "typescript", "sql")

_FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)
_EXPECTED_FAILURE = re.compile(r"^(.*?) +# exits (?:with )?1\b.*$", re.MULTILINE)
_VARIES = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z|\b[0-9a-f]{7,}\b…?|(?<=127\.0\.0\.1:)\d+")


def code_blocks(page: Path, *languages: str) -> list[str]:
    return [dedent(code) for language, code in _FENCED.findall(page.read_text()) if language in languages]


def prose(page: Path) -> str:
    return _FENCED.sub("", page.read_text())


def _comparable(output: str) -> list[str]:
    """Its lines in any order, without times, hashes, ports and alignment."""
    return sorted(" ".join(_VARIES.sub("…", line).split()) for line in output.splitlines() if line.strip())


class Reader:
    """Follows one page in `folder`, as a person at a shell would. A block is named by some text that only it has."""

    def __init__(self, page: Path, folder: Path) -> None:
        self.unread = code_blocks(page, *RUNNABLE)
        self.folder = folder
        self.replacements: dict[str, str] = {}
        """What stands in for the page's example hosts, ports and hashes."""
        programs = folder / ".local/bin"
        programs.mkdir(parents=True)
        (programs / "countersign").symlink_to(binary())
        self.env = {"HOME": str(folder), "PATH": f"{programs}:{os.environ['PATH']}"}

    def block(self, containing: str) -> str:
        matches = [block for block in self.unread if containing in block]
        assert len(matches) == 1, f"{len(matches)} unread blocks hold {containing!r}"
        self.unread.remove(code := matches[0])
        for shown, real in self.replacements.items():
            code = code.replace(shown, real)
        return code

    def leave(self, containing: str, because: str) -> None:
        print(f"Not run, because {because}:\n{self.block(containing)}")

    def shell(self, script: str, check: bool = True) -> Result:
        """Every command has to succeed, but one with the comment `# exits with 1` has to do that."""
        __tracebackhide__ = True
        script = _EXPECTED_FAILURE.sub(r"{ \1; [ $? = 1 ]; } || exit 1", script)
        return run("bash", "-eo", "pipefail", "-c", script, env=self.env, cwd=self.folder, check=check)

    def run(self, containing: str) -> Result:
        __tracebackhide__ = True
        return self.shell(self.block(containing))

    def start(self, containing: str) -> Process:
        """For a block that ends in a server."""
        return Process("bash", "-eo", "pipefail", "-c", self.block(containing), env=self.env, cwd=self.folder)

    def see(self, containing: str) -> None:
        """Runs the `$` line of a `console` block, which has to print the rest."""
        command, _, shown = self.block(containing).removeprefix("$ ").partition("\n")
        result = self.shell(command, check=False)
        assert _comparable(result.stdout) == _comparable(shown), result
