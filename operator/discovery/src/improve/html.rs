//! Takes the HTML out of prose.
//!
//! Prose is Markdown with some HTML in it, and with placeholders such as `<owner>` that only look
//! like it. A converter of whole pages would lose those, and the Markdown's lines. So pulldown-cmark
//! finds the code, html5gum reads the tags, and this says what each tag becomes.
//!
//! A link keeps only its text, since its address is often a path of the API.

use std::ops::Range;

use foldhash::HashSet;
use html5gum::{Token, Tokenizer};
use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};

/// Markdown's tree takes many times the memory of its text. No model is given this much.
const MAX_BYTES: usize = 1 << 20;
const LONGEST_ENTITY: usize = 32;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Paragraph,
    Line,
    Item,
    Cell,
    Code,
    CodeBlock,
    Power,
    /// Only its text is kept.
    Inline,
    /// Its text is not for a reader.
    Hidden,
}

fn role(tag: &str) -> Option<Role> {
    Some(match tag {
        "p" | "div" | "ul" | "ol" | "dl" | "table" | "blockquote" | "section" | "article"
        | "aside" | "details" | "hr" | "h1" | "h2" | "h3" | "h4" | "h5" | "h6" | "note"
        | "important" => Role::Paragraph,
        "br" | "tr" | "dt" | "dd" | "summary" | "caption" => Role::Line,
        "li" => Role::Item,
        "td" | "th" => Role::Cell,
        "code" | "tt" | "kbd" | "samp" => Role::Code,
        "sup" => Role::Power,
        "pre" => Role::CodeBlock,
        "a" | "b" | "strong" | "i" | "em" | "u" | "s" | "span" | "font" | "small" | "big"
        | "sub" | "var" | "abbr" | "cite" | "mark" | "center" | "img" | "thead" | "tbody"
        | "tfoot" => Role::Inline,
        "script" | "style" => Role::Hidden,
        _ => return None,
    })
}

/// The name of the known tag that follows a `<`, and whether it is an end tag.
fn tag_after(rest: &str) -> Option<(String, bool)> {
    let name = rest.strip_prefix('/').unwrap_or(rest);
    let end = name.bytes().take(12).position(|byte| !byte.is_ascii_alphanumeric())?;
    // A backslash starts a line break, in the text of a schema.
    let is_tag = name[end..].starts_with(['>', '/', ' ', '\t', '\r', '\n', '\\']);
    let name = name[..end].to_ascii_lowercase();
    (is_tag && role(&name).is_some()).then_some((name, rest.starts_with('/')))
}

/// With its semicolon. HTML would also take the `&copy` of `?a=1&copy=2` for one.
fn is_entity_after(rest: &str) -> bool {
    let is_name = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'#';
    rest.bytes().take(LONGEST_ENTITY).find(|byte| !is_name(byte)) == Some(b';')
}

/// A quick look, which also works on JSON that holds the text.
pub(super) fn may_be_in(text: &str) -> bool {
    let after = |mark: char| text.match_indices(mark).map(|(at, _)| &text[at + 1..]);
    after('<').any(|rest| tag_after(rest).is_some() || rest.starts_with("!--"))
        || after('&').any(is_entity_after)
        || after('(').any(|rest| rest.starts_with('/'))
}

/// Nothing, when there is nothing to take out.
pub(super) fn to_markdown(text: &str) -> Option<String> {
    if text.len() > MAX_BYTES {
        return None;
    }
    let mut writer = Writer::default();
    for Ok(token) in Tokenizer::new(&as_html(text)) {
        let role_of = |name: &[u8]| role(&String::from_utf8_lossy(name));
        match token {
            Token::StartTag(tag) => writer.tag(role_of(&tag.name), true),
            Token::EndTag(tag) => writer.tag(role_of(&tag.name), false),
            Token::String(text) => writer.text(&String::from_utf8_lossy(&text)),
            _ => {}
        }
    }
    let converted = writer.out.trim();
    (converted != text.trim().replace("\r\n", "\n")).then(|| converted.to_owned())
}

/// Escapes all that is not meant as HTML, and drops the address of a Markdown link to a path.
fn as_html(text: &str) -> String {
    let (code, dropped) = markdown_parts(text);
    let tags = text.match_indices('<').filter_map(|(at, _)| tag_after(&text[at + 1..]));
    let closed: HashSet<_> = tags.filter(|(_, is_end)| *is_end).map(|(name, _)| name).collect();
    let (last_tag_end, last_comment_end) = (text.rfind('>'), text.rfind("-->"));
    let is_markup = |at: usize| match tag_after(&text[at + 1..]) {
        // `<code>` or `<table>` with no end tag is a placeholder.
        Some((name, _)) => {
            let needs_no_end = ["br", "hr", "img", "li", "p"].contains(&name.as_str());
            (needs_no_end || closed.contains(&name)) && last_tag_end > Some(at)
        }
        None => text[at..].starts_with("<!--") && last_comment_end > Some(at),
    };
    let mut html = String::with_capacity(text.len());
    for (at, character) in text.char_indices().filter(|(at, _)| !is_within(&dropped, *at)) {
        match character {
            '<' if is_within(&code, at) || !is_markup(at) => html += "&lt;",
            '&' if is_within(&code, at) || !is_entity_after(&text[at + 1..]) => html += "&amp;",
            _ => html.push(character),
        }
    }
    html
}

/// The code, and the marks and addresses of links to a path. Both are sorted.
fn markdown_parts(text: &str) -> (Vec<Range<usize>>, Vec<Range<usize>>) {
    let (mut code, mut dropped) = (Vec::new(), Vec::new());
    for (event, range) in Parser::new(text).into_offset_iter() {
        match event {
            Event::Code(_) | Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(_))) => {
                code.push(range)
            }
            Event::Start(Tag::Link { dest_url, .. }) if dest_url.starts_with('/') => {
                if let Some(end) = text[range.clone()].rfind("](") {
                    dropped.extend([range.start..range.start + 1, range.start + end..range.end]);
                }
            }
            _ => {}
        }
    }
    (code, dropped)
}

fn is_within(ranges: &[Range<usize>], at: usize) -> bool {
    let next = ranges.partition_point(|range| range.end <= at);
    ranges.get(next).is_some_and(|range| range.contains(&at))
}

#[derive(Default)]
struct Writer {
    out: String,
    /// Line breaks that are due before the next text.
    breaks: usize,
    /// What is due after them: a bullet, or the bar between two cells.
    mark: &'static str,
    in_code_block: bool,
    is_hidden: bool,
}

impl Writer {
    fn tag(&mut self, role: Option<Role>, opens: bool) {
        match role {
            // A paragraph inside an item stays on its bullet's line.
            Some(Role::Paragraph) if self.mark.is_empty() => self.breaks = 2,
            Some(Role::Line) => (self.breaks, self.mark) = (self.breaks.max(1), ""),
            Some(Role::Item) => (self.breaks, self.mark) = (1, if opens { "- " } else { "" }),
            Some(Role::Cell) if !opens => (self.breaks, self.mark) = (0, " | "),
            Some(Role::Code) if !self.in_code_block => self.text("`"),
            Some(Role::CodeBlock) => {
                self.breaks = if opens { 2 } else { 1 };
                self.text("```");
                (self.breaks, self.in_code_block) = (if opens { 1 } else { 2 }, opens);
            }
            Some(Role::Power) if opens => self.text("^"),
            Some(Role::Hidden) => self.is_hidden = opens,
            _ => {}
        }
    }

    fn text(&mut self, text: &str) {
        let is_due = self.breaks > 0 || !self.mark.is_empty();
        let text = if is_due { text.trim_start() } else { text };
        if self.is_hidden || text.is_empty() {
            return;
        }
        if is_due {
            self.out.truncate(self.out.trim_end().len());
            self.out += &"\n".repeat(std::mem::take(&mut self.breaks));
            self.out += std::mem::take(&mut self.mark);
        }
        self.out += text;
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn tags_become_markdown_and_links_lose_their_addresses() {
        let cases = [
            (
                r#"<p>With <a href="/v1/x">Connect</a>.</p>

<p>Use <code>a_b</code>.</p>"#,
                "With Connect.\n\nUse `a_b`.",
            ),
            (
                "One of:<ul> <li><p>a &amp; b</p></li> <li>c</li></ul>Done",
                "One of:\n- a & b\n- c\n\nDone",
            ),
            (
                "<table><tr><th>a</th><th>b</th></tr><tr><td>1</td><td>2</td></tr></table>",
                "a | b\n1 | 2",
            ),
            ("Run<pre><code>x &lt; 1</code></pre>", "Run\n\n```\nx < 1\n```"),
            ("a<BR/>b<!-- c --><style>p {}</style><img src='/x'>", "a\nb"),
            ("10<sup>-9</sup> s", "10^-9 s"),
            ("See [orders](/v1/orders) and `<b>x</b>`", "See orders and `<b>x</b>`"),
        ];
        for (html, markdown) in cases {
            assert!(may_be_in(html), "{html}");
            assert_eq!(to_markdown(html).as_deref(), Some(markdown));
        }
    }

    #[test]
    fn what_only_looks_like_html_stays() {
        let texts = [
            "As <owner>/<repo>, or Bearer <code>, when a < b",
            "?a=1&copy=2&region=eu",
            "```html\n<p>Hi &amp; bye</p>\n```",
            "- one\r\n- [two](https://docs.example/two)",
            "<p and nothing closes it",
        ];
        for text in texts {
            assert_eq!(to_markdown(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_word_is_lost_and_no_tag_is_left(
            parts in prop::collection::vec(("[a-zé]{1,5}", "p|li|b|a|td|code|pre|h2", "[ \n]{0,3}"), 1..8)
        ) {
            let element = |(word, tag, gap): &(String, String, String)| format!("<{tag} id='/x'>{word}</{tag}>{gap}");
            let markdown = to_markdown(&parts.iter().map(element).collect::<String>()).expect("a change");
            let letters: String = markdown.chars().filter(|c| c.is_alphabetic()).collect();
            prop_assert_eq!(letters, parts.iter().map(|part| part.0.as_str()).collect::<String>());
        }
    }
}
