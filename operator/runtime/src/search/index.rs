//! An inverted index with BM25F weights.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;

use super::document::{Document, FIELD_WEIGHTS, TITLE_FIELDS};
use super::lexicon::{Intent, Lexicon};
use super::text::{is_stop_word, stem, words};

/// BM25's `k1`. It is low because a word counts once in each field.
const SATURATION: f32 = 0.5;
/// BM25's `b`.
const LENGTH_EFFECT: f32 = 0.4;
/// For each segment of a path, and each word of a name.
const DEPTH_COST: f32 = 0.05;
const NAME_COST: f32 = 0.03;
const DEPRECATED: f32 = 0.8;
/// Stems of verbs that tell one operation's title from another's no better than its intent does.
const GENERIC_VERBS: [&str; 15] = [
    "add", "creat", "delet", "edit", "fetch", "get", "list", "modifi", "patch", "post", "put",
    "remov", "retriev", "set", "updat",
];

pub(super) type TermId = usize;

#[derive(Default)]
pub(super) struct Term {
    /// The inverse document frequency.
    pub(super) rarity: f32,
    /// How strongly each document holds it, from 0 to 1, in the documents' order.
    pub(super) postings: Vec<(u32, f32)>,
}

pub(super) struct Entry {
    /// The telling terms of its name, and of its summary.
    pub(super) titles: [Vec<TermId>; TITLE_FIELDS],
    pub(super) intent: Option<Intent>,
    /// How likely it is to be wanted, whatever the query.
    pub(super) prior: f32,
}

pub struct Index {
    pub(super) lexicon: Lexicon,
    pub(super) terms: Vec<Term>,
    pub(super) entries: Vec<Entry>,
    ids: BTreeMap<String, TermId>,
}

/// Stems each distinct word once.
#[derive(Default)]
struct Vocabulary {
    by_stem: BTreeMap<String, TermId>,
    by_word: HashMap<String, Option<TermId>>,
}

impl Vocabulary {
    fn terms(&mut self, text: &str) -> Vec<TermId> {
        let term = |word| {
            *self.by_word.entry(word).or_insert_with_key(|word| {
                let next = self.by_stem.len();
                (!is_stop_word(word)).then(|| *self.by_stem.entry(stem(word)).or_insert(next))
            })
        };
        let mut terms: Vec<_> = words(text).filter_map(term).collect();
        terms.sort_unstable();
        terms.dedup();
        terms
    }
}

impl Index {
    pub fn new(documents: impl Iterator<Item = Document>) -> Self {
        let lexicon = Lexicon::load();
        let mut vocabulary = Vocabulary::default();
        let generic = GENERIC_VERBS.map(|verb| {
            let next = vocabulary.by_stem.len();
            *vocabulary.by_stem.entry(verb.to_owned()).or_insert(next)
        });
        let (mut entries, mut contents) = (Vec::new(), Vec::new());
        for document in documents {
            let fields = document.fields().map(|text| vocabulary.terms(text));
            let telling = |field: usize| {
                fields[field].iter().copied().filter(|term| !generic.contains(term)).collect()
            };
            let standing = if document.is_deprecated() { DEPRECATED } else { 1.0 };
            let remoteness =
                DEPTH_COST * document.depth as f32 + NAME_COST * fields[0].len() as f32;
            entries.push(Entry {
                titles: std::array::from_fn(telling),
                intent: document.intent(&lexicon),
                prior: standing / (1.0 + remoteness),
            });
            contents.push(fields);
        }
        let terms = weigh(&contents, vocabulary.by_stem.len());
        Self { lexicon, terms, entries, ids: vocabulary.by_stem }
    }

    pub(super) fn term(&self, stem: &str) -> Option<TermId> {
        self.ids.get(stem).copied()
    }

    /// Finds `invoiceitem` for `invoic`.
    pub(super) fn terms_extending(&self, stem: &str) -> impl Iterator<Item = TermId> {
        let after = self.ids.range::<str, _>((Bound::Excluded(stem), Bound::Unbounded));
        after.take_while(move |(other, _)| other.starts_with(stem)).map(|(_, id)| *id)
    }
}

fn weigh(contents: &[[Vec<TermId>; FIELD_WEIGHTS.len()]], term_count: usize) -> Vec<Term> {
    let count = contents.len() as f32;
    let usual_length: [f32; FIELD_WEIGHTS.len()] = std::array::from_fn(|field| {
        contents.iter().map(|fields| fields[field].len() as f32).sum::<f32>() / count
    });
    let mut terms: Vec<_> = std::iter::repeat_with(Term::default).take(term_count).collect();
    for (document, fields) in (0..).zip(contents) {
        for ((field, weight), usual) in fields.iter().zip(FIELD_WEIGHTS).zip(usual_length) {
            let weight = weight / (1.0 - LENGTH_EFFECT * (1.0 - field.len() as f32 / usual));
            for &term in field {
                match terms[term].postings.last_mut() {
                    Some((last, sum)) if *last == document => *sum += weight,
                    _ => terms[term].postings.push((document, weight)),
                }
            }
        }
    }
    for term in &mut terms {
        // A passing mention makes a word only a little more common.
        let holders: f32 = term.postings.iter().map(|(_, weight)| weight.min(1.0)).sum();
        term.rarity = (1.0 + (count - holders + 0.5) / (holders.max(1.0) + 0.5)).ln();
        term.postings.iter_mut().for_each(|(_, weight)| *weight /= *weight + SATURATION);
        term.postings.shrink_to_fit();
    }
    terms
}
