use countersign_contract::Risk;

use super::words::{Tokens, WORDS};
use super::{Rules, Subject, first_sentence};

const METHOD_WORDS: [&str; 5] = ["get", "head", "patch", "post", "put"];

#[derive(Clone, Copy)]
struct Verb<'t> {
    word: &'t str,
    risk: Risk,
    /// It is a noun too, as `archive` is.
    doubtful: bool,
}

/// Every risk rule that fires, with what it gives.
pub(super) fn findings(subject: &Subject, name: &Tokens, rules: &Rules) -> Vec<(Risk, String)> {
    let mut findings = vec![starting_point(subject, name)];
    let lists = [
        (Risk::Destructive, &WORDS.always_destructive, ""),
        (Risk::Write, &WORDS.always_write, ""),
        (Risk::Destructive, &rules.destructive, "the product's word "),
        (Risk::Write, &rules.write, "the product's word "),
    ];
    for (risk, words, whose) in lists {
        findings
            .extend(words.find(name).map(|word| (risk, format!("the name holds {whose}{word:?}"))));
    }
    let floor = findings.iter().map(|(risk, _)| *risk).max().unwrap_or(Risk::Write);
    findings.extend(by_verbs(subject, findings[0].0).into_iter().filter(|(risk, _)| *risk > floor));
    findings
}

fn starting_point(subject: &Subject, name: &Tokens) -> (Risk, String) {
    match (subject.hint.0, WORDS.plain_read_verbs.at(name, 0)) {
        (Some((risk, why)), _) => (risk, why.to_owned()),
        (None, Some(verb)) => (Risk::Read, format!("the name leads with {verb:?}")),
        (None, None) => (Risk::Write, "nothing says that it only reads".to_owned()),
    }
}

/// The wider vocabulary, where it acts as the verb of the name, the path or the summary.
fn by_verbs(subject: &Subject, declared: Risk) -> Vec<(Risk, String)> {
    let (name, segment, sentence) = (own_name(subject), last_step(subject), opening(subject));
    let in_summary = verb_at(&sentence, 0);
    let (in_name, in_path) = (verb_of(&name), verb_of(&segment));
    let says_read = [in_name, in_summary].iter().flatten().any(|verb| verb.risk == Risk::Read);
    let says_other = [in_name, in_summary].iter().flatten().any(|v| v.risk < Risk::Destructive);
    let counts = |verb: &Verb<'_>| match declared {
        Risk::Read => !verb.doubtful && !says_read,
        _ => !(verb.doubtful && says_other),
    };
    // Beside a safe method, a path is mostly a noun: `/jobs/{id}/start` is a time.
    let in_path = in_path.filter(|verb| match declared {
        Risk::Read => segment.word(0) == Some(verb.word) && subject.id.is_none(),
        _ => in_name.is_none_or(|verb| verb.risk != Risk::Read),
    });
    let in_summary = in_summary.filter(|verb| declared.mutates() || !verb.doubtful);
    let places = [
        (in_name, "the name's verb is"),
        (joined_verb(&name), "the name also has the verb"),
        (in_path, "the path ends in"),
        (in_summary.map(|verb| Verb { doubtful: false, ..verb }), "the summary opens with"),
    ];
    let fired = places.into_iter().filter_map(|(verb, place)| {
        verb.filter(counts).map(|verb| (verb.risk, format!("{place} {:?}", verb.word)))
    });
    fired.chain(deed(subject, &segment).filter(|_| !says_read)).collect()
}

/// `POST /transfers/{id}/reversals` reverses the transfer.
fn deed(subject: &Subject, segment: &Tokens) -> Option<(Risk, String)> {
    let is_collection = subject.path.as_ref().is_some_and(|path| !path.ends_with('}'));
    let segment = segment.singular();
    let word = segment.last().filter(|word| WORDS.destructive_deeds.has(word))?;
    (is_collection && subject.method.as_deref() == Some("POST"))
        .then(|| (Risk::Destructive, format!("it posts a {word:?}")))
}

/// The part of the name that is the operation's own: not its group, nor a generated method word.
fn own_name(subject: &Subject) -> Tokens {
    let id = subject.id.as_deref().unwrap_or_default();
    let is_grouped = id.contains(|c: char| c.is_ascii_uppercase()) && id.matches('_').count() == 1;
    let own = id.rsplit(|c| matches!(c, '/' | '.' | ':') || (c == '_' && is_grouped)).next();
    let name = Tokens::of(own.unwrap_or_default());
    let method = subject.method.as_deref().unwrap_or_default().to_ascii_lowercase();
    let is_generated =
        method != "get" && name.word(0) == Some(&method) && METHOD_WORDS.contains(&&*method);
    if is_generated { name.skip(1) } else { name }
}

fn last_step(subject: &Subject) -> Tokens {
    Tokens::of(subject.last_literal().rsplit([':', '.']).next().unwrap_or_default())
}

/// The summary, else the description, from where its verb would be.
fn opening(subject: &Subject) -> Tokens {
    let text = if subject.summary.is_empty() { &subject.details } else { &subject.summary };
    let sentence = first_sentence(text);
    sentence.skip(sentence.words().take_while(|word| WORDS.fillers.has(word)).count()).singular()
}

fn verb_at(tokens: &Tokens, index: usize) -> Option<Verb<'_>> {
    let lists = [
        (&WORDS.always_destructive, Risk::Destructive, false),
        (&WORDS.destructive_verbs, Risk::Destructive, false),
        (&WORDS.destructive_nouns, Risk::Destructive, true),
        (&WORDS.always_write, Risk::Write, false),
        (&WORDS.write_verbs, Risk::Write, false),
        (&WORDS.read_verbs, Risk::Read, false),
    ];
    let mut lists = lists.into_iter();
    lists.find_map(|(words, risk, doubtful)| {
        Some(Verb { word: words.at(tokens, index)?, risk, doubtful })
    })
}

/// Names put their verb first (`stopContainer`), last (`ContainerStop`) or after a group
/// (`repoDismissReview`). A word that is also a noun counts only at either end.
fn verb_of(name: &Tokens) -> Option<Verb<'_>> {
    let last = verb_at(name, name.len().checked_sub(1)?);
    let lead = name.words().take_while(|word| WORDS.fillers.has(word)).count();
    match verb_at(name, lead) {
        Some(first) if first.doubtful => last.or(Some(first)),
        Some(first) => Some(first),
        None => {
            last.or_else(|| (0..name.len()).filter_map(|i| verb_at(name, i)).find(|v| !v.doubtful))
        }
    }
}

/// The second verb of `get_and_clear`.
fn joined_verb(name: &Tokens) -> Option<Verb<'_>> {
    let conjunction = name.words().position(|word| matches!(word, "and" | "or"))?;
    verb_at(name, conjunction + 1)
}
