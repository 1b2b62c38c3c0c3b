"""The manual's commands exist, and its links lead somewhere. Its manifests are checked on the cluster."""

import re
from functools import cache

from support import REPOSITORY
from support.binary import countersign
from support.manual import PAGES, code_blocks, prose


@cache
def help_of(*subcommand):
    return countersign(*subcommand, "--help").stdout


def problems_of(command):
    words, subcommand = command.split(), []
    while words and "\nCommands:" in help_of(*subcommand) and re.fullmatch(r"[a-z][a-z-]*", words[0]):
        if not re.search(rf"^  {words[0]}\s", help_of(*subcommand), re.MULTILINE):
            return [f"no command {words[0]}"]
        subcommand.append(words.pop(0))
    flags = re.findall(r"(?<![\w-])--?[a-z][a-z-]*", " ".join(words))
    return [f"no flag {flag}" for flag in flags if not re.search(rf"\s{flag}(?![\w-])", help_of(*subcommand))]


def commands_in(page):
    script = "\n".join(code_blocks(page, "sh", "console")).replace("\\\n", " ")
    unquoted = re.sub(r"'[^'\n]*'|\"[^\"\n]*\"", "TEXT", script)
    in_blocks = re.findall(r"(?:^|\$ |\| |\$\()countersign ([^\n#|;&>)]+)", unquoted, re.MULTILINE)
    return in_blocks + re.findall(r"`countersign ([^`|]+)", prose(page))


def test_every_command_in_the_manual_has_the_flags_that_it_is_shown_with():
    shown = [(page.name, command) for page in PAGES for command in commands_in(page)]

    assert len(shown) > 20
    assert [(page, command, problem) for page, command in shown for problem in problems_of(command)] == []


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_relative_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.relative_to(REPOSITORY)}: {path}#{anchor}")

    assert broken == []
