//! Turns names, prose and queries into comparable words.

use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};

static STEMMER: LazyLock<Stemmer> = LazyLock::new(|| Stemmer::create(Algorithm::English));

/// Sorted.
const STOP_WORDS: &[&str] = &[
    "a", "about", "all", "also", "an", "and", "another", "any", "are", "as", "at", "be", "been",
    "being", "by", "can", "could", "did", "do", "does", "each", "else", "every", "for", "from",
    "had", "has", "have", "he", "her", "here", "his", "how", "i", "if", "in", "into", "is", "it",
    "its", "just", "many", "much", "need", "no", "not", "now", "of", "off", "on", "one", "only",
    "onto", "or", "other", "our", "out", "over", "please", "right", "s", "she", "should", "so",
    "some", "still", "t", "than", "that", "the", "their", "them", "then", "there", "these", "they",
    "this", "those", "to", "under", "up", "us", "want", "was", "we", "were", "what", "when",
    "where", "which", "why", "will", "with", "would", "you", "your",
];

/// Lower-case words. `getHTTPLog`, `get_http_log` and `Get HTTP log` give the same three.
pub fn words(text: &str) -> impl Iterator<Item = String> {
    let runs = text.split(|character: char| !character.is_alphanumeric());
    runs.flat_map(humps).map(str::to_lowercase)
}

fn humps(mut run: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let bytes = run.as_bytes();
        let lower = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_lowercase);
        // Two small letters, so that the plural in `URLs` stays with its capitals.
        let starts_word = |&at: &usize| {
            bytes[at].is_ascii_uppercase()
                && (!bytes[at - 1].is_ascii_uppercase() || (lower(at + 1) && lower(at + 2)))
        };
        let hump;
        (hump, run) = run.split_at((1..bytes.len()).find(starts_word).unwrap_or(bytes.len()));
        (!hump.is_empty()).then_some(hump)
    })
}

pub(super) fn stem(word: &str) -> String {
    STEMMER.stem(word).into_owned()
}

pub(super) fn stems(text: &str) -> Vec<String> {
    words(text).map(|word| stem(&word)).collect()
}

pub(super) fn is_stop_word(word: &str) -> bool {
    STOP_WORDS.binary_search(&word).is_ok()
}

/// The first `limit` bytes of a description, less its HTML tags and the targets of its links.
pub fn prose(mut text: &str, limit: usize) -> String {
    let mut kept = String::new();
    while kept.len() < limit {
        let Some(next) = text.chars().next() else { break };
        let markup_end = match next {
            '<' => Some('>'),
            '(' if kept.ends_with(']') => Some(')'),
            _ => None,
        };
        let nearby = &text[..text.floor_char_boundary(256)];
        match markup_end.and_then(|end| nearby.find(end)) {
            Some(end) => text = &text[end + 1..],
            None => {
                kept.push(next);
                text = &text[next.len_utf8()..];
            }
        }
    }
    kept
}

/// The first line or sentence, and the rest.
pub fn split_summary(prose: &str) -> (&str, &str) {
    let prose = prose.trim_start();
    let end = [prose.find('\n'), prose.find(". ")].into_iter().flatten().min();
    prose.split_at(end.unwrap_or(prose.len()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn every_spelling_of_a_name_gives_the_same_words() {
        for name in ["getHTTPLogURLs", "get_http_log_urls", "Get HTTP log, URLs"] {
            assert_eq!(words(name).collect::<Vec<_>>(), ["get", "http", "log", "urls"]);
        }
    }

    #[test]
    fn tags_and_link_targets_are_not_prose() {
        let text = "<p>See [the guide](https://example.com/a). If a < b</p>";
        assert_eq!(prose(text, 24), "See [the guide]. If a ");
    }

    #[test]
    fn the_stop_words_are_sorted() {
        assert!(STOP_WORDS.is_sorted());
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn words_lose_no_letter_and_prose_keeps_to_its_limit(text in "[a-cA-C1éÉ日<>()\\] _]{0,40}") {
            let letters: String = text.chars().filter(|c| c.is_alphanumeric()).collect();
            prop_assert_eq!(words(&text).collect::<String>(), letters.to_lowercase());
            prop_assert!(prose(&text, 10).len() < 10 + 4);
        }
    }
}
