//! Short tool names. Cursor hides a tool whose name and its server's together are over 60
//! characters. An operation's own name never changes, since manifests refer to it.

use std::cmp::Reverse;

use countersign_contract::{Digest, Operation};
use foldhash::{HashMap, HashSet};

const MAX_LENGTH: usize = 48;
const HASH_LENGTH: usize = 6;
/// The rest of a longer name is not looked at, which bounds the work.
const MAX_WORDS: usize = 32;

const FILLERS: [&str; 12] =
    ["a", "an", "and", "api", "by", "for", "from", "in", "of", "on", "the", "to"];
const ABBREVIATIONS: [(&str, &str); 16] = [
    ("administrator", "admin"),
    ("application", "app"),
    ("applications", "apps"),
    ("authenticated", "auth"),
    ("authentication", "auth"),
    ("configuration", "config"),
    ("configurations", "configs"),
    ("environment", "env"),
    ("environments", "envs"),
    ("information", "info"),
    ("namespaced", "ns"),
    ("namespaces", "ns"),
    ("organization", "org"),
    ("organizations", "orgs"),
    ("repositories", "repos"),
    ("repository", "repo"),
];
/// Dropping one of these would change what a tool seems to do.
const KEPT: [&str; 14] = [
    "add",
    "all",
    "cancel",
    "collection",
    "create",
    "delete",
    "get",
    "list",
    "not",
    "patch",
    "remove",
    "replace",
    "set",
    "update",
];

/// Gives each operation whose name is too long another, which no operation of the catalog has.
/// `in_full` has their names from before any was cut.
pub(crate) fn give_short_names(operations: &mut [Operation], in_full: Vec<String>) {
    let words = |name| str::split(name, '_').take(MAX_WORDS);
    let mut uses = HashMap::<&str, usize>::default();
    for word in in_full.iter().flat_map(|name| words(name)) {
        *uses.entry(abbreviated(word)).or_default() += 1;
    }
    let mut taken: HashSet<_> = operations.iter().map(|operation| operation.name.clone()).collect();
    let is_long = |(operation, _): &(&mut Operation, _)| operation.name.len() > MAX_LENGTH;
    for (operation, name) in operations.iter_mut().zip(&in_full).filter(is_long) {
        let words: Vec<_> = words(name).collect();
        let plain = (0..words.len()).map(|spared| shortened(&words, &uses, MAX_LENGTH, spared));
        let stem = shortened(&words, &uses, MAX_LENGTH - HASH_LENGTH - 1, words.len());
        let hash = |round: usize| Digest::of(&(&operation.key, round));
        let hashed = (0..).map(|round| format!("{stem}_{}", hash(round).short(HASH_LENGTH)));
        let short = plain.chain(hashed).find(|candidate| !taken.contains(candidate));
        taken.extend(short.clone());
        operation.short_name = short;
    }
}

fn abbreviated(word: &str) -> &str {
    ABBREVIATIONS.iter().find(|(long, _)| *long == word).map_or(word, |(_, short)| short)
}

/// Abbreviates, and then drops words until it fits: fillers, repeats, and then those that are the
/// commonest in the catalog, which tell the least. The word at `spared` stays, as do the ends.
fn shortened(words: &[&str], uses: &HashMap<&str, usize>, room: usize, spared: usize) -> String {
    let length =
        |words: &[(usize, &str)]| words.iter().map(|(_, word)| word.len() + 1).sum::<usize>();
    let last = words.len() - 1;
    let mut words: Vec<_> = words.iter().map(|word| abbreviated(word)).enumerate().collect();
    while length(&words) > room + 1 {
        let may_go =
            |(at, word): &&(usize, &str)| ![0, spared, last].contains(at) && !KEPT.contains(word);
        let worth = |(at, word): &&(usize, &str)| {
            let is_repeat = words.iter().any(|(before, other)| before < at && other == word);
            (!FILLERS.contains(word), !is_repeat, Reverse(uses[word]))
        };
        let Some(&(dropped, _)) = words.iter().filter(may_go).min_by_key(worth) else { break };
        words.retain(|(at, _)| *at != dropped);
    }
    let name = words.into_iter().map(|(_, word)| word).collect::<Vec<_>>().join("_");
    name[..name.len().min(room)].trim_end_matches('_').to_owned()
}
