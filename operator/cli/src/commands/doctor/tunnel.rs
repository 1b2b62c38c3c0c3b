use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};

use crate::workspace::Connection;

const PATIENCE: Duration = Duration::from_secs(30);

/// A `kubectl port-forward` to a customer's Service, which has no address outside its cluster.
pub(super) struct Tunnel {
    pub(super) url: String,
    _kubectl: Child,
    /// kubectl stops when nobody holds its output.
    _output: Lines<BufReader<ChildStdout>>,
}

impl Tunnel {
    pub(super) async fn open(
        connection: &Connection,
        namespace: &str,
        service: &str,
    ) -> Result<Self> {
        let mut command = Command::new("kubectl");
        command.args(["port-forward", "--address=127.0.0.1", "--pod-running-timeout=10s"]);
        command.args(["--namespace", namespace, &format!("service/{service}"), ":http"]);
        command.args(connection.context.iter().flat_map(|context| ["--context", context]));
        if let Some(file) = &connection.kubeconfig {
            command.arg("--kubeconfig").arg(file);
        }
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true);
        let remedy = "give an address that reaches the runtime with --url";
        let mut kubectl =
            command.spawn().with_context(|| format!("cannot run kubectl; {remedy}"))?;
        let mut output =
            BufReader::new(kubectl.stdout.take().context("kubectl has no output")?).lines();
        let first = tokio::time::timeout(PATIENCE, output.next_line()).await;
        let Some(line) =
            first.with_context(|| format!("kubectl port-forward hangs; {remedy}"))??
        else {
            let complaint = kubectl.wait_with_output().await?.stderr;
            bail!(
                "kubectl cannot forward a port ({}); {remedy}",
                String::from_utf8_lossy(&complaint).trim()
            );
        };
        let address = line.split_whitespace().find(|word| word.starts_with("127.0.0.1:"));
        let address = address.with_context(|| format!("kubectl said {line:?}; {remedy}"))?;
        Ok(Self { url: format!("http://{address}"), _kubectl: kubectl, _output: output })
    }
}
