//! The checks that go over the network. None calls a tool.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use countersign_contract::base_url;
use countersign_contract::config::{AuthKind, BackendAuth, BackendSpec};
use countersign_upstream::{Backend, Call, Client, Reply, Secret};
use serde_json::Value;

use super::findings::{Findings, Grade};
use crate::gateway::unanswered;
use crate::output::{count, explain};

const TIMEOUT: Duration = Duration::from_secs(15);
const REPLY_LIMIT: usize = 1 << 20;

pub(super) async fn check(findings: &mut Findings, url: &str, token: Result<String>) {
    let base = base_url(url);
    let integrations = format!("{base}/v1/tools/integrations");
    let anonymous = match get(&integrations, None).await {
        Ok(reply) => reply.status.as_u16(),
        Err(error) => return findings.check("endpoint", Err(error.context(format!("{base}/mcp")))),
    };
    let is_open = anonymous == 200;
    if !is_open && anonymous != 401 {
        let message = format!("{base} answers {anonymous}, where a runtime asks for a token");
        return findings.add("endpoint", Grade::Failed, message);
    }
    findings.add("endpoint", Grade::Ok, format!("{base}/mcp answers"));
    let token = match token {
        _ if is_open => {
            findings.add("auth", Grade::Warning, "anybody may call, as under `serve --no-auth`");
            None
        }
        Ok(token) => {
            findings.add("auth", Grade::Ok, "a call with no token is refused");
            Some(token)
        }
        Err(error) => {
            findings.add("auth", Grade::Ok, "a call with no token is refused");
            let message =
                format!("{}; to check the tools and backends, pass --token", explain(&error));
            return findings.add("tools", Grade::Skipped, message);
        }
    };
    match ask_as_customer(base, &integrations, token).await {
        Ok((tools, backends)) => {
            findings.add("tools", Grade::Ok, format!("MCP lists {}", count(tools, "tool")));
            backends["integrations"]
                .as_array()
                .into_iter()
                .flatten()
                .for_each(|it| add_backend(findings, it));
        }
        Err(error) => findings.check("tools", Err(error)),
    }
}

/// How many tools there are, and what the runtime says of its backends.
async fn ask_as_customer(
    base: &str,
    integrations: &str,
    token: Option<String>,
) -> Result<(usize, Value)> {
    let reply = get(integrations, token.as_deref()).await?;
    let answer: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
    let refusal = answer["error"]["message"].as_str().unwrap_or_default();
    ensure!(
        reply.status.is_success(),
        "the runtime answers the token with {}: {refusal}",
        reply.status
    );
    let auth = token.is_some().then(|| BackendAuth::new(AuthKind::Bearer));
    let secret =
        token.map(|token| Secret::fixed([("token".to_owned(), token.into_bytes())].into()));
    let server = Backend::new(
        &BackendSpec { url: format!("{base}/mcp"), auth, ..Default::default() },
        secret,
    )?;
    Ok((server.list_tools().await.context("tools/list")?.len(), answer))
}

fn add_backend(findings: &mut Findings, integration: &Value) {
    let name = format!("backend {}", integration["id"].as_str().unwrap_or_default());
    match integration["reason"].as_str() {
        Some(reason) => findings.add(&name, Grade::Failed, reason),
        None => findings.add(&name, Grade::Ok, "the runtime reaches it"),
    }
}

async fn get(url: &str, token: Option<&str>) -> Result<Reply> {
    let call = Call { timeout: TIMEOUT, reply_limit: REPLY_LIMIT, ..Call::default() };
    Client::new()
        .send_json(url, token, None, &call)
        .await
        .map_err(|error| anyhow!(unanswered(&error)))
}
