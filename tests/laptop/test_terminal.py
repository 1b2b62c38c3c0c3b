"""The command line as a citizen of terminals, pipes, shells and kubectl."""

import csv
import io
import json
import os
import subprocess

import pytest
import yaml

from support import REPOSITORY
from support.binary import binary, countersign
from support.directory import redescribe
from support.manifests import openapi, operation, shop
from support.processes import run
from support.tools import require

HIDDEN = "\x1b[2J\x9b\r\u202e\u200b\U000e0041"


def hostile(text, required):
    body = {"type": "object", "properties": {f"note{HIDDEN}": {"type": "string", "description": text}}}
    if required:
        body["required"] = list(body["properties"])
    return openapi({"/notes": {"post": operation("createNote", body, summary=text)}})


def test_no_command_passes_an_escape_or_an_invisible_character_to_the_terminal(product, backend):
    text = f"Harmless{HIDDEN}\nApproved 1 capability"
    old, new = hostile(text, False), hostile(f"{text}!", True)
    files = [product.file(json.dumps(document)) for document in [old, new]]
    product.init(old, backend.url).run("select", "*")

    contract = product.run("approve", "create_note", "--reason", HIDDEN, stdin="y\n")
    product.release()
    redescribe(product, new)
    results = [
        contract,
        countersign("discover", files[0]),
        countersign("diff", *files, check=False),
        *(product.run(*command.split(), check=False) for command in ["operations", "status", "audit", "review acme"]),
        *(product.run("plan", "-o", form, check=False) for form in ["text", "markdown", "json"]),
        *(product.run("audit", "-o", form) for form in ["csv", "json"]),
        product.run("approve", "create_note", "--yes"),
        listed := countersign("discover", files[0], "-o", "json"),
    ]

    for result in results:
        assert result.stdout
        assert not set(result.stdout + result.stderr) & set("\x1b\x9b\u202e\u200b\U000e0041"), result
    assert "202e" in contract.stdout.lower()
    assert contract.stdout.splitlines().count("Approved 1 capability") == 1
    assert HIDDEN[-2:] in listed.json()["operations"][0]["description"]


def test_a_spreadsheet_runs_no_cell_of_the_history(product, backend):
    product.ship(shop(), backend.url)
    product.run("block", "create_order", "--reason", '=HYPERLINK("x"),\n1', env={"USER": "@mallory"})

    [row] = csv.DictReader(io.StringIO(product.run("audit", "--action", "block", "-o", "csv").stdout))

    assert (row["actor"], row["details"]) == ("'@mallory", '\'=HYPERLINK("x"),\n1')


def test_a_spreadsheet_that_splits_at_semicolons_runs_no_cell_either(product, backend):
    product.ship(shop(), backend.url).run("block", "create_order", "--reason", "It leaks;=1+1\t+2\n@3")

    written = product.run("audit", "--action", "block", "-o", "csv").stdout

    assert "It leaks;'=1+1\t'+2\n'@3" in written


def test_a_description_can_come_from_a_pipe(product, backend):
    listed = countersign("discover", "-", "-o", "json", stdin=json.dumps(shop())).json()
    started = product.run("init", "-", "--backend", backend.url, stdin=json.dumps(shop()))

    assert (len(listed["operations"]), "5 operations" in started.stdout) == (5, True)


def test_a_reader_that_has_left_stops_no_command(product, backend):
    product.init(shop(), backend.url).run("select", "*")
    reader, writer = os.pipe()
    os.close(reader)

    with open(writer, "wb") as closed:
        command = [binary(), "approve", "--all", "--yes", "--dir", product.dir]
        done = subprocess.run(command, stdout=closed, stderr=subprocess.PIPE)

    assert (done.returncode, done.stderr) == (0, b"")
    assert len(product.objects("Approval")) == 2


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="there is no /dev/full")
def test_output_that_cannot_be_written_is_an_error():
    with open("/dev/full", "wb") as full:
        done = subprocess.run([binary(), "crds"], stdout=full, stderr=subprocess.PIPE, text=True)

    assert (done.returncode, "cannot write the output" in done.stderr) == (1, True)


def test_crds_prints_what_the_repository_holds():
    printed = {
        crd["spec"]["names"]["plural"]: crd for crd in yaml.load_all(countersign("crds").stdout, yaml.CSafeLoader)
    }

    assert printed == {file.stem: yaml.load(file.read_text(), yaml.CSafeLoader) for file in REPOSITORY.glob("crds/*")}


def test_linked_under_the_plugin_name_it_speaks_of_kubectl(tmp_path):
    plugin = tmp_path / "kubectl-countersign"
    plugin.symlink_to(binary())

    assert "Usage: kubectl countersign select" in run(plugin, "select", "--help").stdout


def test_bash_completes_commands():
    complete = 'COMP_WORDS=(countersign appr); COMP_CWORD=1; _countersign countersign appr; echo "${COMPREPLY[@]}"'

    completed = run(require("bash"), stdin=countersign("completion", "bash").stdout + complete)

    assert completed.stdout == "approve\n"


def test_with_no_cluster_the_error_points_to_a_directory():
    refused = countersign("status", env={"KUBECONFIG": "/dev/null", "KUBERNETES_SERVICE_HOST": ""}, check=False)

    assert (refused.code, "--dir" in refused.stderr) == (1, True)


def test_a_long_listing_is_the_same_as_json_and_as_yaml(tmp_path):
    file, prose = tmp_path / "openapi.json", "Größe\n\n  \u202e " * 100
    file.write_text(json.dumps(openapi({f"/{n}": {"get": operation(f"get_{n}", summary=prose)} for n in range(200)})))

    as_json, as_yaml = (countersign("discover", file, "-o", form).stdout for form in ["json", "yaml"])

    assert len(json.loads(as_json)["operations"]) == 200 and "\u202e" not in as_json
    assert yaml.load(as_yaml, yaml.CSafeLoader) == json.loads(as_json)
