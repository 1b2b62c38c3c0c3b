//! A description is the vendor's prose, and prose often quotes the request that it describes. This
//! takes methods, paths and backend addresses out of it.

use countersign_api::ProductState;
use countersign_api::decide::Plan;
use countersign_contract::Binding;
use url::Url;

const WITHHELD: &str = "[…]";
const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

pub(super) struct Withholder {
    /// What a word that names a backend contains, in lower case.
    addresses: Vec<String>,
}

impl Withholder {
    pub(super) fn new(state: &ProductState, plan: &Plan) -> Self {
        let shared = state.objects.sources.values().map(|source| &source.spec.backend.url);
        let own = plan.installation.spec.backends.values().flat_map(|backend| &backend.url);
        Self::for_backends(shared.chain(own).map(String::as_str))
    }

    fn for_backends<'a>(urls: impl Iterator<Item = &'a str>) -> Self {
        let mut addresses = Vec::new();
        for url in urls.filter_map(|url| Url::parse(url).ok()) {
            match url.host_str() {
                Some(host) if host.contains(['.', ':']) => addresses.push(host.to_owned()),
                // A host such as `orders` is an ordinary word too.
                Some(host) => {
                    addresses.push(format!("//{host}"));
                    addresses.extend(url.port().map(|port| format!("{host}:{port}")));
                }
                None => {}
            }
        }
        Self { addresses }
    }

    pub(super) fn apply(&self, text: &str, binding: Option<&Binding>) -> String {
        let request = match binding {
            Some(Binding::Http(http)) => Some((http.method.as_str(), http.path.as_str())),
            _ => None,
        };
        self.without(text, request)
    }

    fn without(&self, text: &str, request: Option<(&str, &str)>) -> String {
        let (method, path) = request.unzip();
        let is_place = |word: &str| self.is_place(word, path);
        let mut kept = String::with_capacity(text.len());
        let mut rest = text;
        while !rest.is_empty() {
            let (word, after) = first_word(rest);
            let following = after.trim_start_matches(is_separator);
            let bare = word.trim_end_matches(['.', ',', ':', ';']);
            let is_method = METHODS.contains(&bare)
                && (Some(bare) == method || is_place(first_word(following).0));
            kept += if is_method || is_place(bare) { WITHHELD } else { bare };
            kept += &rest[bare.len()..rest.len() - following.len()];
            rest = following;
        }
        kept
    }

    fn is_place(&self, word: &str, own_path: Option<&str>) -> bool {
        let after_slash = word.strip_prefix('/').and_then(|rest| rest.chars().next());
        if after_slash.is_some_and(|first| first.is_alphanumeric() || "{:._@$~".contains(first)) {
            return true;
        }
        // A closing tag is not a path, whatever the path is called.
        let quotes = |path: &str| word.replace("</", "").contains(path);
        if word.contains('/') && own_path.is_some_and(|path| path.len() > 1 && quotes(path)) {
            return true;
        }
        word.contains(['.', ':']) && self.addresses.iter().any(|a| word.to_lowercase().contains(a))
    }
}

fn first_word(text: &str) -> (&str, &str) {
    text.split_at(text.find(is_separator).unwrap_or(text.len()))
}

fn is_separator(character: char) -> bool {
    character.is_whitespace() || matches!(character, '`' | '"' | '\'' | '(' | ')' | '*' | '|')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(text: &str) -> String {
        let backends = ["https://api.shop.test/v2", "http://orders:8080"];
        Withholder::for_backends(backends.into_iter()).without(text, Some(("POST", "/orders/{id}")))
    }

    #[test]
    fn a_quoted_request_is_withheld() {
        assert_eq!(shown("POST /orders/{id}"), "[…] […]");
        assert_eq!(shown("See `GET /carts`, then POST."), "See `[…] […]`, then […].");
        assert_eq!(shown("Calls v2/orders/{id}."), "Calls […].");
    }

    #[test]
    fn a_backends_address_is_withheld() {
        assert_eq!(shown("At https://API.shop.test/x or orders:8080."), "At […] or […].");
    }

    #[test]
    fn everything_else_stays_as_it_was_written() {
        for text in [
            "Lists orders and/or carts, 1 / 2 at HEAD.\n\nSee [docs](https://docs.shop.test/start).",
            " <script>alert('é')</script>\u{202e}  ",
        ] {
            assert_eq!(shown(text), text);
        }
    }
}
