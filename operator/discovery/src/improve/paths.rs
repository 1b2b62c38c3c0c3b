//! Takes the API's paths out of a tool's description. An agent cannot use them, and they are part
//! of the binding, which no customer sees. An argument's description keeps them, since a path may
//! be the value that it asks for.

use countersign_contract::binding::HttpBinding;
use foldhash::HashSet;

const WITHHELD: &str = "[…]";
const METHODS: [&str; 6] = ["DELETE ", "GET ", "HEAD ", "PATCH ", "POST ", "PUT "];

/// How the API's paths begin, with and without the base path.
#[derive(Default)]
pub(crate) struct ApiPaths(HashSet<String>);

impl ApiPaths {
    pub(crate) fn add(&mut self, HttpBinding { base_path, path, .. }: &HttpBinding) {
        self.0.extend([path, &format!("{base_path}{path}")].map(|path| beginning(path)));
    }

    /// Nothing, when it names none of them.
    pub(crate) fn withhold(&self, text: &str) -> Option<String> {
        let is_separator = |c: char| c.is_whitespace() || "`\"'()[]*|".contains(c);
        let mut kept = String::with_capacity(text.len());
        for piece in text.split_inclusive(is_separator) {
            let word = piece.trim_end_matches(is_separator).trim_end_matches(['.', ',', ':', ';']);
            let method = METHODS.into_iter().find(|method| kept.ends_with(method));
            if self.holds(word, method.is_some()) {
                kept.truncate(kept.len() - method.map_or(0, str::len));
                kept += WITHHELD;
                kept += &piece[word.len()..];
            } else {
                kept += piece;
            }
        }
        (kept != text).then_some(kept)
    }

    /// A single step, such as `/build`, is more often a folder unless a method comes before it.
    fn holds(&self, word: &str, follows_method: bool) -> bool {
        let after_scheme = word.strip_prefix("https://").or(word.strip_prefix("http://"));
        let path = after_scheme.map_or(word, |rest| rest.trim_start_matches(|c| c != '/'));
        path.starts_with('/') && {
            let beginning = beginning(path);
            (follows_method || beginning.contains('/')) && self.0.contains(&beginning)
        }
    }
}

/// The first two steps, with any variable as `*`.
fn beginning(path: &str) -> String {
    let steps = path.split(['?', '#']).next().unwrap_or_default().split('/');
    let steps = steps.filter(|step| !step.is_empty()).take(2);
    let plain = |step| if str::starts_with(step, ['{', ':', '<']) { "*" } else { step };
    format!("{:.200}", steps.map(plain).collect::<Vec<_>>().join("/"))
}
