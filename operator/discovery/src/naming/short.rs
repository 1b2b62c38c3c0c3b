//! Short tool names. Cursor hides a tool whose name and its server's together are over 60
//! characters. An operation's own name never changes, since manifests refer to it.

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

/// Abbreviates, and then keeps the words that tell the most for as long as they fit. Fillers and
/// repeats tell the least, and then the words that are commonest in the catalog. The word at
/// `spared` comes first, with the two ends.
fn shortened(words: &[&str], uses: &HashMap<&str, usize>, room: usize, spared: usize) -> String {
    let words: Vec<_> = words.iter().map(|word| abbreviated(word)).collect();
    let is_needed =
        |at: usize| [0, spared, words.len() - 1].contains(&at) || KEPT.contains(&words[at]);
    let is_idle = |at: usize| FILLERS.contains(&words[at]) || words[..at].contains(&words[at]);
    let mut by_worth: Vec<_> = (0..words.len()).collect();
    by_worth.sort_by_key(|at| (!is_needed(*at), is_idle(*at), uses[words[*at]]));
    let (mut kept, mut length, mut lost_a_word) = (Vec::new(), 0, false);
    for at in by_worth {
        let fits = length + words[at].len() <= room && !(lost_a_word && is_idle(at));
        if fits || is_needed(at) {
            kept.push(at);
            length += words[at].len() + 1;
        } else {
            lost_a_word = true;
        }
    }
    kept.sort_unstable();
    let name = kept.into_iter().map(|at| words[at]).collect::<Vec<_>>().join("_");
    name[..name.len().min(room)].trim_end_matches('_').to_owned()
}
