//! A path as descriptions really write it: with a query, a fragment, no leading slash, or
//! variables in the notation of the vendor's router.

use std::collections::BTreeMap;

use countersign_contract::binding::Location;

use super::parameters::Declared;
use crate::error::Unsupported;

#[derive(Default)]
pub(super) struct Route {
    pub(super) path: String,
    /// The names between braces in the path, and whether each may span several of its steps.
    pub(super) variables: BTreeMap<String, bool>,
    pub(super) fixed_query: Option<String>,
    /// From `?q={term}`: the query's name, and the parameter's.
    pub(super) query_variables: Vec<(String, String)>,
}

impl Route {
    pub(super) fn parse(written: &str, declared: &Declared<'_>) -> Result<Self, Unsupported> {
        Unsupported::if_too_many(written.len(), "bytes in its path")?;
        let written = written.trim().split('#').next().unwrap_or_default();
        // `{?a,b}` is RFC 6570's way to list query parameters.
        let written = written.split("{?").next().unwrap_or_default();
        let (path, query) = written.split_once('?').unwrap_or((written, ""));
        let mut route = Self::default();
        route.read_path(path, declared).ok_or_else(|| {
            Unsupported::Malformed("the braces in its path do not pair up".into())
        })?;
        route.read_query(query, declared)?;
        Ok(route)
    }

    /// Whether the path itself gives this query parameter its value.
    pub(super) fn fixes(&self, name: &str) -> bool {
        let mut pairs = self.fixed_query.iter().flat_map(|query| query.split('&'));
        pairs.any(|pair| pair.split('=').next() == Some(name))
    }

    fn read_path(&mut self, path: &str, declared: &Declared<'_>) -> Option<()> {
        let is_declared = |name: &str| declared.contains_key(&(Location::Path, name.to_owned()));
        let braced = |step: &str| match step.strip_prefix(':').filter(|name| is_declared(name)) {
            Some(name) => format!("/{{{name}}}"),
            None => format!("/{step}"),
        };
        let path: String = path.strip_prefix('/').unwrap_or(path).split('/').map(braced).collect();
        let mut pieces = path.split('{');
        self.path = pieces.next().filter(|literal| !literal.contains('}'))?.to_owned();
        for piece in pieces {
            let (variable, literal) = piece.split_once('}')?;
            let name = if is_declared(variable) { variable } else { name_in(variable) };
            if name.is_empty() || literal.contains('}') {
                return None;
            }
            self.path += &format!("{{{name}}}{literal}");
            self.variables.insert(name.to_owned(), name != variable && spans_steps(variable));
        }
        Some(())
    }

    fn read_query(&mut self, query: &str, declared: &Declared<'_>) -> Result<(), Unsupported> {
        let parameter = |name: &str| declared.get(&(Location::Query, name.to_owned()));
        // `?q=` only shows where an argument goes. An optional `?acl` tells two operations apart.
        let is_placeholder = |pair: &str| match pair.strip_suffix('=') {
            Some(name) => parameter(name).is_some(),
            None => parameter(pair).is_some_and(|parameter| parameter.is("required")),
        };
        let mut fixed = Vec::new();
        for pair in query.split('&').filter(|pair| !pair.is_empty() && !is_placeholder(pair)) {
            match pair.strip_suffix('}').and_then(|rest| rest.split_once("={")) {
                Some((name, variable)) => self.query_variables.push((name.into(), variable.into())),
                None if pair.contains(['{', '}']) => {
                    let why = format!("the query in its path has a template inside {pair:?}");
                    return Err(Unsupported::Malformed(why));
                }
                None => fixed.push(pair),
            }
        }
        self.fixed_query = (!fixed.is_empty()).then(|| fixed.join("&"));
        Ok(())
    }
}

/// `id`, of `+id`, `id*`, `id:[0-9]+` and `id=shelves/*`.
fn name_in(variable: &str) -> &str {
    variable.split([':', '=']).next().unwrap_or_default().trim_matches(['+', '*', ' '])
}

fn spans_steps(variable: &str) -> bool {
    let rule = variable.split_once('=').map(|(_, rule)| rule);
    variable.starts_with('+') || rule.is_some_and(|rule| rule.contains('/'))
}
