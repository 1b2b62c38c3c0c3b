"""The parts of examples/gitops that need no cluster."""

import os

import yaml

from support.binary import binary
from support.gitops import EXAMPLE, require_quantity
from support.processes import run


def run_ci_job(example):
    """Runs the workflow's last step, and returns its exit code and the comment that it gave to `gh`."""
    step = yaml.safe_load((EXAMPLE / "ci/plan.yaml").read_text())["jobs"]["plan"]["steps"][-1]
    programs = example.folder / "bin"
    programs.mkdir()
    (programs / "countersign").symlink_to(binary())
    (programs / "gh").write_text('#!/bin/sh\n[ "$1 $2 $3 $4" = "pr comment 7 --body-file" ] && cat "$5"\n')
    (programs / "gh").chmod(0o755)
    env = {"PATH": f"{programs}:{os.environ['PATH']}", "PULL_REQUEST": "7"}
    return run("bash", "-e", "-c", step["run"], env=env, cwd=example.folder, check=False)


def test_the_ci_job_passes_on_the_example_as_it_is_committed(gitops_example):
    job = run_ci_job(gitops_example)

    assert job.code == 0, job
    assert job.stdout.startswith("## Countersign plan") and "Blocked" not in job.stdout


def test_the_ci_job_posts_the_plan_and_fails_on_unapproved_drift(gitops_example):
    require_quantity(gitops_example)

    job = run_ci_job(gitops_example)

    assert job.code == 1
    for expected in ("create-order", 'argument "quantity" became required', "acme", "globex"):
        assert expected in job.stdout


def test_a_new_customer_is_written_where_flux_reads_customers(gitops_example):
    gitops_example.run("install", "initech", "--package", "1.0.0")

    assert (gitops_example.dir / "customers/installation-initech.yaml").exists()
