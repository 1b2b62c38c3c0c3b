//! What Git knows about a directory. It runs the `git` program, which has the user's own settings
//! and filters, and it changes nothing in the repository.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use super::state_dir;

/// A directory that is committed in a Git repository.
pub(super) struct Repository {
    directory: PathBuf,
    git_dir: String,
    /// The directory's path in the repository.
    prefix: String,
    is_shallow: bool,
    pub(super) head: String,
}

impl Repository {
    /// Nothing, if the directory is in no repository or in no commit yet.
    pub(super) fn find(directory: &Path) -> Result<Option<Self>> {
        let directory = directory.canonicalize()?;
        if !directory.ancestors().any(|folder| folder.join(".git").exists()) {
            return Ok(None);
        }
        let questions = ["--absolute-git-dir", "--show-prefix", "--is-shallow-repository"];
        let answers = output(git(&directory).arg("rev-parse").args(questions))?;
        let mut answers = answers.lines().map(str::to_owned);
        let [git_dir, prefix, shallow] = questions.map(|_| answers.next().unwrap_or_default());
        let commit = output(git(&directory).args(["rev-parse", "HEAD", "HEAD:./"])).ok();
        let head = commit.and_then(|lines| Some(lines.lines().next()?.to_owned()));
        Ok(head.map(|head| Self {
            directory,
            git_dir,
            prefix,
            is_shallow: shallow == "true",
            head,
        }))
    }

    /// The commits in which the directory held something that has since been changed or removed, or
    /// lacked a manifest that it had before. The latest first, and none from before `searched`.
    pub(super) fn replaced_states(&self, searched: &[&str]) -> Result<Vec<String>> {
        let mut log = git(&self.directory);
        log.args(["log", "--full-history", "--diff-merges=first-parent", "--no-renames"]);
        log.args([
            "--no-show-signature",
            "--diff-filter=DMT",
            "--name-status",
            "--format=%x00%H %P",
        ]);
        let log = output(since(&mut log, searched).arg("."))?;
        let mut states = Vec::from_iter(self.has_uncommitted(["."])?.then_some(self.head.as_str()));
        for commit in log.split('\0').skip(1) {
            let (mut lines, own_folder) = (commit.lines(), format!("{}/", state_dir::NAME));
            let mut hashes = lines.next().unwrap_or_default().split_whitespace();
            let deletes = lines.any(|line| line.starts_with('D') && !line.contains(&own_folder));
            for state in [hashes.next().filter(|_| deletes), hashes.next()].into_iter().flatten() {
                states.extend((!states.contains(&state)).then_some(state));
            }
        }
        Ok(states.into_iter().map(str::to_owned).collect())
    }

    /// Whether a shallow clone lacks some of the commits since `searched`.
    pub(super) fn is_cut_short(&self, searched: &[&str]) -> Result<bool> {
        let mut roots = git(&self.directory);
        since(roots.args(["rev-list", "--max-parents=0"]), searched);
        Ok(self.is_shallow && !output(&mut roots)?.is_empty())
    }

    /// Whether any committed file under these paths has been changed or removed since.
    pub(super) fn has_uncommitted(
        &self,
        paths: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Result<bool> {
        let mut status = git(&self.directory);
        status.args(["status", "--porcelain", "--untracked-files=no", "--"]).args(paths);
        Ok(output(&mut status)?.lines().any(|line| !line.starts_with('A')))
    }

    /// Puts the directory as it was in a commit under `scratch`, and returns where. Called again, it
    /// rewrites only the files that differ.
    pub(super) fn check_out(&self, commit: &str, scratch: &Path) -> Result<PathBuf> {
        let files = scratch.join("files");
        std::fs::create_dir_all(&files)?;
        let mut command = git(&files);
        command.env("GIT_DIR", &self.git_dir).env("GIT_WORK_TREE", &files);
        command.env("GIT_INDEX_FILE", scratch.join("index"));
        command.args(["-c", "core.splitIndex=false", "-c", "core.fsmonitor=false", "read-tree"]);
        command.args(["--reset", "-u", "--no-sparse-checkout", "--no-recurse-submodules"]);
        output(command.arg(format!("{commit}:{}", self.prefix))).map(|_| files)
    }
}

/// A squashed branch's commits are gone, so some of `searched` may be missing.
fn since<'c>(command: &'c mut Command, searched: &[&str]) -> &'c mut Command {
    let is_hash = |text: &&&str| text.len() >= 40 && text.bytes().all(|b| b.is_ascii_hexdigit());
    command
        .args(["--ignore-missing", "HEAD", "--not"])
        .args(searched.iter().filter(is_hash))
        .arg("--")
}

fn git(directory: &Path) -> Command {
    let mut command = Command::new("git");
    // A Git hook sets these, as paths that are relative to another folder.
    command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE").env_remove("GIT_INDEX_FILE");
    command.current_dir(directory).args(["--no-optional-locks", "--literal-pathspecs"]);
    command
}

fn output(command: &mut Command) -> Result<String> {
    let done = command.stdin(Stdio::null()).output().context("cannot run git; install it")?;
    ensure!(done.status.success(), "git: {}", String::from_utf8_lossy(&done.stderr).trim());
    Ok(String::from_utf8_lossy(&done.stdout).into_owned())
}
