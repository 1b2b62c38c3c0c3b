//! Base paths. A description's hosts are never called; they only tell which operations belong to
//! the Source's backend.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::document::Node;
use crate::error::Unsupported;

const MAX_URL_BYTES: usize = 8 << 10;

#[derive(Default)]
struct Server {
    /// Empty for a relative URL.
    host: String,
    path: String,
}

pub(super) struct Servers {
    /// The one that `backend.url` stands for.
    main: Server,
    /// Whether the description names it. If not, its path is each operation's own.
    is_named: bool,
}

/// What goes before an operation's path.
#[derive(Default)]
pub(super) struct Base {
    pub(super) path: String,
    /// The main server's path, where the operation's own server has another.
    pub(super) instead_of: Option<String>,
    /// What its own server adds to the main server's path.
    pub(super) prefix: String,
}

impl Servers {
    /// Without servers of its own, a document's is the one that most of its operations use.
    pub(super) fn of<'d>(
        root: &Node,
        is_swagger: bool,
        per_operation: impl Iterator<Item = &'d [Node]>,
    ) -> Self {
        if is_swagger {
            let host = root.text("host").unwrap_or_default().to_ascii_lowercase();
            let path = base_path(root.text("basePath").unwrap_or_default());
            return Self { main: Server { host, path }, is_named: true };
        }
        if let Some(first) = root.list("servers").first() {
            return Self { main: Server::of(first), is_named: true };
        }
        let mut uses = BTreeMap::<String, usize>::new();
        for own in per_operation {
            *uses.entry(own.first().map(Server::of).unwrap_or_default().host).or_default() += 1;
        }
        let commonest = uses.into_iter().min_by_key(|(_, count)| Reverse(*count));
        Self {
            main: Server { host: commonest.unwrap_or_default().0, path: String::new() },
            is_named: false,
        }
    }

    pub(super) fn base_for(&self, own: &[Node]) -> Result<Base, Unsupported> {
        let main = &self.main;
        let at = |server: &Server| Base { path: server.path.clone(), ..Base::default() };
        let own: Vec<_> = own.iter().map(Server::of).collect();
        let Some(first) = own.first() else { return Ok(at(main)) };
        let on_main = own.iter().find(|server| server.host.is_empty() || server.host == main.host);
        let server = on_main.ok_or_else(|| Unsupported::OtherServer(first.host.clone()))?;
        Ok(match server.path.strip_prefix(&main.path) {
            _ if !self.is_named => at(server),
            Some(rest) if rest.is_empty() || rest.starts_with('/') => {
                Base { prefix: rest.to_owned(), ..at(main) }
            }
            _ => Base { instead_of: Some(main.path.clone()), ..at(server) },
        })
    }
}

impl Server {
    fn of(server: &Node) -> Self {
        let mut url = server.text("url").unwrap_or_default().trim().to_owned();
        for (name, variable) in server.members("variables") {
            let value = variable.get("default").or(variable.list("enum").first());
            let mark = format!("{{{name}}}");
            // Variables that name each other would double the URL at each step.
            let fits = |value: &String| {
                url.len() + url.matches(&mark).count() * value.len() <= MAX_URL_BYTES
            };
            if let Some(value) = value.and_then(Node::spelling).filter(fits) {
                url = url.replace(&mark, &value);
            }
        }
        let url = url.split(['?', '#']).next().unwrap_or_default();
        let (rest, has_host) = match url.split_once("://").map(|(_, rest)| rest) {
            Some(rest) => (rest, true),
            None if url.starts_with("//") => (&url[2..], true),
            None => (url, url.split('/').next().is_some_and(looks_like_a_host)),
        };
        let (authority, path) =
            if has_host { rest.split_once('/').unwrap_or((rest, "")) } else { ("", rest) };
        let host = authority.rsplit('@').next().unwrap_or_default().trim_end_matches(":443");
        Self { host: host.to_ascii_lowercase(), path: base_path(path) }
    }
}

/// `api.example.com`, `localhost:8080` and `{baseUrl}` do; `v1`, `v1.0` and `..` do not.
fn looks_like_a_host(segment: &str) -> bool {
    let top_level = segment.rsplit_once('.').map(|(_, last)| last);
    segment.contains([':', '{'])
        || top_level.is_some_and(|last| last.starts_with(|c: char| c.is_ascii_alphabetic()))
}

fn base_path(path: &str) -> String {
    let segments = path.split('/').filter(|segment| !matches!(*segment, "" | "." | ".."));
    segments.flat_map(|segment| ["/", segment]).collect()
}
