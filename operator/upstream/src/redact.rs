//! Takes a backend's address and credentials out of the error text that echoes them.

use std::cmp::Reverse;

use serde_json::Value;

use crate::request::percent;

const MASK: &str = "[redacted]";
/// A word shorter than this is no secret, and masking it would only garble the text.
const SHORTEST: usize = 4;

#[derive(Clone, Default)]
pub(crate) struct Redactor {
    /// Longest first, so that a URL goes whole rather than host by port.
    words: Vec<String>,
}

impl Redactor {
    /// Hides `word` as it is, and as a URL or a JSON string would spell it.
    pub(crate) fn hide(&mut self, word: &[u8]) {
        let word = String::from_utf8_lossy(word);
        if word.len() < SHORTEST {
            return;
        }
        let quoted = Value::from(&*word).to_string();
        let escaped = &quoted[1..quoted.len() - 1];
        let spellings = [percent::encoded(&word), escaped.replace('/', r"\/"), escaped.to_owned()];
        for spelling in spellings.into_iter().chain([word.into_owned()]) {
            if !self.words.contains(&spelling) {
                self.words.push(spelling);
            }
        }
        self.words.sort_by_key(|word| Reverse(word.len()));
    }

    pub(crate) fn finds(&self, text: &str) -> bool {
        self.words.iter().any(|word| text.contains(word))
    }

    pub(crate) fn redact(&self, text: &str) -> String {
        self.words.iter().fold(text.to_owned(), |text, word| {
            if text.contains(word) { text.replace(word, MASK) } else { text }
        })
    }

    /// Returns whether it found anything to hide.
    pub(crate) fn redact_strings(&self, value: &mut Value) -> bool {
        let redact = |changed, inner| self.redact_strings(inner) | changed;
        match value {
            Value::String(text) => {
                let redacted = self.redact(text);
                std::mem::replace(text, redacted) != *text
            }
            Value::Array(items) => items.iter_mut().fold(false, redact),
            Value::Object(members) => members.values_mut().fold(false, redact),
            _ => false,
        }
    }

    /// The start of a text, to about `limit` bytes. The cut leaves no half of a credential.
    pub(crate) fn excerpt(&self, text: &[u8], limit: usize) -> String {
        let margin = self.words.first().map_or(0, String::len);
        let head = &text[..text.len().min(limit + margin)];
        let mut excerpt = self.redact(&String::from_utf8_lossy(head));
        if head.len() < text.len() {
            excerpt.truncate(excerpt.floor_char_boundary(excerpt.len().saturating_sub(margin)));
            excerpt.push('…');
        }
        excerpt
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_is_hidden_in_each_of_its_spellings() {
        let mut redactor = Redactor::default();
        redactor.hide(br#"a/b"c"#);
        let text = r#"a/b"c, ?key=a%2Fb%22c, "a/b\"c", "a\/b\"c""#;
        let hidden = r#"[redacted], ?key=[redacted], "[redacted]", "[redacted]""#;
        assert_eq!(redactor.redact(text), hidden);
    }

    #[test]
    fn an_excerpt_never_ends_in_half_a_credential() {
        let mut redactor = Redactor::default();
        redactor.hide(b"hunter2-hunter2");
        for limit in 0..60 {
            let excerpt = redactor.excerpt("é hunter2-hunter2 ".repeat(9).as_bytes(), limit);
            assert!(excerpt.ends_with('…') && !excerpt.contains('h'), "{excerpt}");
        }
    }
}
