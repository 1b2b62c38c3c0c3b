//! Scores every document for one query.

use std::collections::{BTreeMap, BTreeSet};

use super::index::{Entry, Index, TermId};
use super::lexicon::{Intent, Relation};
use super::text::{is_stop_word, stem, words};

const MAX_WORDS: usize = 48;
const MIN_PREFIX: usize = 4;

// What a reading of a word counts for, where the word itself counts 1.
const PHRASE_SYNONYM: f32 = 0.95;
const WORD_SYNONYM: f32 = 0.7;
const ASSOCIATION: f32 = 0.6;
const LONGER_WORD: f32 = 0.45;
const FURTHER_READINGS: f32 = 0.15;
/// The leading verb has its main say through the intent.
const VERB: f32 = 0.7;

/// The gain of a document whose whole title the query accounts for.
const COVERAGE: f32 = 0.6;
const COVERED_BY_SYNONYM: f32 = 0.8;

/// For each better document whose title matches on the very same terms.
const REPEATED_MATCH: f32 = 0.93;

const SAME_INTENT: f32 = 1.1;
const OTHER_MUTATION: f32 = 0.7;
const OPPOSITE_INTENT: f32 = 0.45;

/// The ways to read one word of a query: terms that must all occur, and what they count for.
type Readings = BTreeMap<Vec<TermId>, f32>;

impl Index {
    /// The place and score of each document that matches at all, best first.
    pub fn search(&self, query: &str) -> Vec<(usize, f32)> {
        let words: Vec<_> = words(query).take(MAX_WORDS).collect();
        let stems: Vec<_> = words.iter().map(|word| stem(word)).collect();
        let (verb, wanted) = self.lexicon.leading_verb(&stems).unzip();
        let mut scores = vec![0.0; self.entries.len()];
        let mut covered = vec![0.0_f32; self.terms.len()];
        for (place, readings) in self.readings(&words, &stems).iter().enumerate() {
            let own = self.term(&stems[place]).filter(|_| !is_stop_word(&words[place]));
            self.score_word(
                readings,
                own,
                if verb == Some(place) { VERB } else { 1.0 },
                &mut scores,
            );
            for (terms, &weight) in readings {
                let share = if weight < 1.0 { COVERED_BY_SYNONYM } else { 1.0 };
                terms.iter().for_each(|&term| covered[term] = covered[term].max(share));
            }
        }
        let matches = scores.into_iter().enumerate().filter(|(_, score)| *score > 0.0);
        let mut ranked: Vec<_> = matches
            .map(|(document, score)| {
                let entry = &self.entries[document];
                let coverage = 1.0 + COVERAGE * self.coverage(entry, &covered);
                (document, score * coverage * entry.prior * agreement(wanted, entry.intent))
            })
            .collect();
        self.order(&mut ranked, &covered);
        ranked
    }

    /// Best first, but so that variants of one operation leave room for other readings.
    fn order(&self, ranked: &mut [(usize, f32)], covered: &[f32]) {
        let by_score = |a: &(usize, f32), b: &(usize, f32)| b.1.total_cmp(&a.1);
        ranked.sort_by(by_score);
        let mut shares = BTreeMap::<BTreeSet<TermId>, f32>::new();
        for (document, score) in ranked.iter_mut() {
            let title = self.entries[*document].titles.iter().flatten().copied();
            let share =
                shares.entry(title.filter(|&term| covered[term] > 0.0).collect()).or_insert(1.0);
            *score *= *share;
            *share *= REPEATED_MATCH;
        }
        ranked.sort_by(by_score);
    }

    fn readings(&self, words: &[String], stems: &[String]) -> Vec<Readings> {
        let mut all = vec![Readings::new(); words.len()];
        let mut offer = |place: usize, terms: Option<Vec<TermId>>, weight: f32| {
            if let Some(terms) = terms {
                let known = all[place].entry(terms).or_default();
                *known = known.max(weight);
            }
        };
        let single = |stem: &str| Some(vec![self.term(stem)?]);
        for (place, word) in words.iter().enumerate() {
            if !is_stop_word(word) {
                offer(place, single(&stems[place]), 1.0);
                if stems[place].len() >= MIN_PREFIX {
                    let longer = self.terms_extending(&stems[place]);
                    longer.for_each(|term| offer(place, Some(vec![term]), LONGER_WORD));
                }
            }
            if let Some(next) = words.get(place + 1) {
                offer(place, single(&stem(&format!("{word}{next}"))), 1.0);
            }
            for (relation, places, related) in self.lexicon.related_at(stems, place) {
                let weight = match relation {
                    Relation::Synonym if places.len() > 1 => PHRASE_SYNONYM,
                    Relation::Synonym => WORD_SYNONYM,
                    Relation::Association => ASSOCIATION,
                };
                let head = places.into_iter().find(|&at| !is_stop_word(&words[at]));
                for phrase in related {
                    let terms = phrase.iter().map(|stem| self.term(stem)).collect();
                    offer(head.unwrap_or(place), terms, weight);
                }
            }
        }
        all
    }

    /// A document gets its best reading of the word, and a little for the others, so that a word
    /// with many synonyms counts no more than one with none.
    fn score_word(&self, readings: &Readings, own: Option<TermId>, share: f32, scores: &mut [f32]) {
        let mut found = vec![(0.0_f32, 0.0_f32); scores.len()];
        for (terms, &weight) in readings {
            let mut rarity = terms.iter().map(|&term| self.terms[term].rarity).fold(0.0, f32::max);
            if let Some(own) = own.filter(|_| weight < 1.0) {
                // A rare synonym of a common word is not what was asked for.
                rarity = rarity.min(rarity.midpoint(self.terms[own].rarity));
            }
            for &(document, strength) in &self.terms[terms[0]].postings {
                let others = terms[1..].iter().map(|&term| self.strength(term, document));
                let score = weight * rarity * others.fold(strength, f32::min);
                let (best, sum) = &mut found[document as usize];
                (*best, *sum) = (best.max(score), *sum + score);
            }
        }
        for (score, (best, sum)) in scores.iter_mut().zip(found) {
            *score += share * (best + FURTHER_READINGS * best.min(sum - best));
        }
    }

    fn strength(&self, term: TermId, document: u32) -> f32 {
        let postings = &self.terms[term].postings;
        postings
            .binary_search_by_key(&document, |posting| posting.0)
            .map_or(0.0, |at| postings[at].1)
    }

    /// How much of a title the query accounts for, from 0 to 1. "Create an issue" beats "Create an
    /// issue comment reaction" by it.
    fn coverage(&self, entry: &Entry, covered: &[f32]) -> f32 {
        let of_title = |title: &Vec<TermId>| {
            let rarity = |&term: &TermId| self.terms[term].rarity;
            let found: f32 = title.iter().map(|term| rarity(term) * covered[*term]).sum();
            found / title.iter().map(rarity).sum::<f32>().max(f32::EPSILON)
        };
        entry.titles.iter().map(of_title).fold(0.0, f32::max)
    }
}

fn agreement(wanted: Option<Intent>, done: Option<Intent>) -> f32 {
    let (Some(wanted), Some(done)) = (wanted, done) else { return 1.0 };
    if wanted.overlaps(done) {
        if done.is_unambiguous() { SAME_INTENT } else { 1.0 }
    } else if (wanted | done).overlaps(Intent::READ) {
        OPPOSITE_INTENT
    } else {
        OTHER_MUTATION
    }
}
