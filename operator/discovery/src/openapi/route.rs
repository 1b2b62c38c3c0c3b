//! A path as descriptions really write it: with a query, a fragment or no leading slash.

use crate::error::Unsupported;

pub(super) struct Route {
    pub(super) path: String,
    /// The names between braces in the path.
    pub(super) variables: Vec<String>,
    pub(super) fixed_query: Option<String>,
    /// From `?q={term}`: the query's name, and the parameter's.
    pub(super) query_variables: Vec<(String, String)>,
}

impl Route {
    /// `declared` names the operation's path parameters.
    pub(super) fn parse(written: &str, declared: &[String]) -> Result<Self, Unsupported> {
        let written = written.trim().split('#').next().unwrap_or_default();
        // `{?a,b}` is RFC 6570's way to list query parameters.
        let written = written.split("{?").next().unwrap_or_default();
        let (path, query) = written.split_once('?').unwrap_or((written, ""));
        let segments = path.strip_prefix('/').unwrap_or(path).split('/');
        let path: String = segments.map(|segment| template(segment, declared)).collect();
        let variables = variables_of(&path).ok_or_else(|| {
            Unsupported::Malformed("the braces in its path do not pair up".into())
        })?;
        let (mut fixed, mut query_variables) = (Vec::new(), Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let templated = pair.strip_suffix('}').and_then(|rest| rest.split_once("={"));
            match templated {
                Some((name, variable)) => query_variables.push((name.into(), variable.into())),
                None if pair.contains(['{', '}']) => {
                    let why = format!("the query in its path has a template inside {pair:?}");
                    return Err(Unsupported::Malformed(why));
                }
                None => fixed.push(pair),
            }
        }
        let fixed_query = (!fixed.is_empty()).then(|| fixed.join("&"));
        Ok(Self { path, variables, fixed_query, query_variables })
    }

    /// Whether the path itself gives this query parameter its value.
    pub(super) fn fixes(&self, name: &str) -> bool {
        let mut pairs = self.fixed_query.iter().flat_map(|query| query.split('&'));
        pairs.any(|pair| pair.split('=').next() == Some(name))
    }
}

/// Routers write a variable as `:id`, and RFC 6570 also as `{+id}`.
fn template(segment: &str, declared: &[String]) -> String {
    match segment.strip_prefix(':').filter(|name| declared.iter().any(|known| known == name)) {
        Some(name) => format!("/{{{name}}}"),
        None => format!("/{}", segment.replace("{+", "{")),
    }
}

fn variables_of(path: &str) -> Option<Vec<String>> {
    let mut pieces = path.split('{');
    pieces.next().filter(|literal| !literal.contains('}'))?;
    let variable = |piece: &str| {
        let (name, literal) = piece.split_once('}')?;
        (!name.is_empty() && !literal.contains('}')).then(|| name.to_owned())
    };
    let mut variables = pieces.map(variable).collect::<Option<Vec<_>>>()?;
    variables.sort();
    variables.dedup();
    Some(variables)
}
