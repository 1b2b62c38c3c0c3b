//! Tool names, argument names, and the tokens that the rules read.

mod short;

use std::collections::BTreeMap;

use countersign_contract::{Digest, Operation};
use heck::ToSnakeCase;

pub(crate) use self::short::give_short_names;

const MAX_LENGTH: usize = 64;
const HASH_LENGTH: usize = 8;

/// Lower-case ASCII words joined by `_`: `purgeCache`, `purge_cache` and `cache.purge` split alike.
pub(crate) fn snake_case(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), " ").to_snake_case()
}

/// Shortens the names that are too long and parts the shared ones. Each gets a hash of its own
/// operation's key, so no name depends on the order of operations.
pub(crate) fn make_unique(operations: &mut [Operation]) {
    // A suffixed name can meet one that was written that way, hence the rounds.
    for round in 0.. {
        let mut uses = BTreeMap::<String, usize>::new();
        for operation in &*operations {
            *uses.entry(operation.name.clone()).or_default() += 1;
        }
        let mut settled = true;
        for Operation { name, key, .. } in &mut *operations {
            if uses[name] > 1 || name.len() > MAX_LENGTH || name.is_empty() {
                *name = with_hash(name, &Digest::of(&(&*key, round)));
                settled = false;
            }
        }
        if settled {
            return;
        }
    }
}

fn with_hash(name: &str, hash: &Digest) -> String {
    let stem = name[..name.len().min(MAX_LENGTH - HASH_LENGTH - 1)].trim_end_matches('_');
    format!("{}_{}", if stem.is_empty() { "tool" } else { stem }, hash.short(HASH_LENGTH))
}

/// The first of `name`, `name_2`, `name_3`… that is not taken.
pub(crate) fn first_free(name: &str, taken: impl Fn(&str) -> bool) -> String {
    let mut candidate = name.to_owned();
    let mut number = 1;
    while taken(&candidate) {
        number += 1;
        candidate = format!("{name}_{number}");
    }
    candidate
}
