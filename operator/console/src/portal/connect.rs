//! Settings to paste into the common MCP clients. They name a variable for the key, never the key.

use maud::{Markup, html};
use serde_json::json;

use crate::review::Access;

struct Snippet {
    client: &'static str,
    place: &'static str,
    text: String,
}

pub(super) fn section(server: &str, access: &Access) -> Markup {
    let variable = key_variable(server);
    // A person's sign-in can do all that a key can, and also act as that person.
    let key = (!access.by_sign_in).then_some(variable.as_str());
    html! {
        section.card #connect {
            header { h2 { "Connect your agents" } }
            @if let Some(endpoint) = &access.endpoint {
                dl.body.facts {
                    dt { "MCP endpoint" } dd { code.copy { (endpoint) } }
                    dt { "Signing in" }
                    dd {
                        @if let Some(variable) = key {
                            "Put the API key that the vendor gave you in the environment variable " code { (variable) } "."
                        } @else {
                            "Your client opens a browser, where you sign in."
                            @if access.by_key { " An unattended agent sends its API key as a bearer token." }
                        }
                    }
                }
                @for (index, snippet) in snippets(server, endpoint, key).iter().enumerate() {
                    details name="client" open[index == 0] {
                        summary { (snippet.client) " " small { (snippet.place) } }
                        pre.copy { (snippet.text) }
                    }
                }
            } @else {
                p.body { "Your endpoint is being set up. Reload this page in a moment." }
            }
        }
    }
}

fn key_variable(server: &str) -> String {
    let stem = server.trim_start_matches(|c: char| !c.is_ascii_alphabetic());
    format!("{stem}_API_KEY").to_ascii_uppercase().replace('-', "_")
}

fn snippets(server: &str, endpoint: &str, key: Option<&str>) -> [Snippet; 4] {
    let quoted = endpoint.replace('\'', r"'\''");
    let mut command = format!("claude mcp add --transport http {server} '{quoted}'");
    let mut toml = format!("[mcp_servers.{server}]\nurl = {}", json!(endpoint));
    let mut settings = json!({"type": "http", "url": endpoint});
    if let Some(key) = key {
        command += &format!(" \\\n  --header \"Authorization: Bearer ${key}\"");
        toml += &format!("\nbearer_token_env_var = \"{key}\"");
        settings["headers"] = json!({"Authorization": format!("Bearer ${{env:{key}}}")});
    }
    let under = |field: &str| format!("{:#}", json!({field: {server: settings}}));
    [
        Snippet { client: "Claude Code", place: "in a terminal", text: command },
        Snippet { client: "Cursor", place: "in .cursor/mcp.json", text: under("mcpServers") },
        Snippet { client: "VS Code", place: "in .vscode/mcp.json", text: under("servers") },
        Snippet { client: "Codex", place: "in ~/.codex/config.toml", text: toml },
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_endpoint_stays_one_word_in_a_shell() {
        let [command, ..] = snippets("shop", "https://a.test/$(x)'y/mcp", None);
        assert_eq!(
            command.text,
            r"claude mcp add --transport http shop 'https://a.test/$(x)'\''y/mcp'"
        );
    }

    #[test]
    fn any_namespace_gives_a_variable_that_a_shell_accepts() {
        assert_eq!(key_variable("3d-shop"), "D_SHOP_API_KEY");
    }
}
