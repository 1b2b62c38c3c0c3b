//! What the three word lists beside this file say.

use std::collections::HashMap;
use std::ops::BitOr;

use super::text::{is_stop_word, stem, stems, words};

const THESAURUS: &str = include_str!("thesaurus.txt");
const ASSOCIATIONS: &str = include_str!("associations.txt");
const INTENTS: &str = include_str!("intents.txt");

/// How many other words may stand between two words of a phrase.
const MAX_GAP: usize = 2;
/// How far into a sentence its verb may come.
const VERB_WITHIN: usize = 3;

/// The kinds of thing that a query may want, or that an operation may do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Intent(u8);

impl Intent {
    pub(super) const READ: Self = Self(1);
    pub(super) const CREATE: Self = Self(2);
    pub(super) const CHANGE: Self = Self(4);
    pub(super) const REMOVE: Self = Self(8);

    pub(super) fn overlaps(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub(super) fn is_unambiguous(self) -> bool {
        self.0.is_power_of_two()
    }
}

impl BitOr for Intent {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// Stems, in order.
pub(super) type Phrase = Vec<String>;

/// Phrases and what each means, by first stem.
#[derive(Default)]
struct Phrases<Meaning>(HashMap<String, Vec<(Phrase, Meaning)>>);

impl<Meaning: Default> Phrases<Meaning> {
    fn meaning_mut(&mut self, phrase: &str) -> &mut Meaning {
        let phrase = stems(phrase);
        let known = self.0.entry(phrase[0].clone()).or_default();
        let at = known.iter().position(|(other, _)| *other == phrase).unwrap_or_else(|| {
            known.push((phrase, Meaning::default()));
            known.len() - 1
        });
        &mut known[at].1
    }

    /// Each phrase that starts at `start`, with the places of its words.
    fn found_at<'a>(
        &'a self,
        stems: &'a [String],
        start: usize,
    ) -> impl Iterator<Item = (Vec<usize>, &'a Meaning)> {
        self.0.get(&stems[start]).into_iter().flatten().filter_map(move |(phrase, meaning)| {
            let mut places = vec![start];
            for wanted in &phrase[1..] {
                let next = places[places.len() - 1] + 1;
                let gap = stems[next..].iter().take(MAX_GAP + 1).position(|stem| stem == wanted)?;
                places.push(next + gap);
            }
            Some((places, meaning))
        })
    }
}

#[derive(Clone, Copy)]
pub(super) enum Relation {
    Synonym,
    Association,
}

pub(super) struct Lexicon {
    synonyms: Phrases<Vec<Phrase>>,
    associations: Phrases<Vec<Phrase>>,
    verbs: Phrases<Intent>,
}

impl Lexicon {
    pub(super) fn load() -> Self {
        let mut synonyms = Phrases::<Vec<Phrase>>::default();
        for entry in entries(THESAURUS) {
            let (said, meant) = entry.split_once('>').unwrap_or((entry, entry));
            let meant: Vec<_> = meant.split(',').map(as_indexed).collect();
            for phrase in said.split(',') {
                synonyms.meaning_mut(phrase).extend_from_slice(&meant);
            }
        }
        let mut associations = Phrases::<Vec<Phrase>>::default();
        for (thing, said) in entries(ASSOCIATIONS).filter_map(|entry| entry.split_once(':')) {
            said.split(',')
                .for_each(|phrase| associations.meaning_mut(phrase).push(as_indexed(thing)));
        }
        let mut verbs = Phrases::<Intent>::default();
        let intents = [Intent::READ, Intent::CREATE, Intent::CHANGE, Intent::REMOVE];
        for (entry, intent) in entries(INTENTS).zip(intents) {
            for phrase in entry.split([':', ',']) {
                let known = verbs.meaning_mut(phrase);
                *known = *known | intent;
            }
        }
        Self { synonyms, associations, verbs }
    }

    /// What else to look for, given the phrases that start here.
    pub(super) fn related_at<'a>(
        &'a self,
        stems: &'a [String],
        start: usize,
    ) -> impl Iterator<Item = (Relation, Vec<usize>, &'a Vec<Phrase>)> {
        let lists =
            [(Relation::Synonym, &self.synonyms), (Relation::Association, &self.associations)];
        lists.into_iter().flat_map(move |(relation, list)| {
            list.found_at(stems, start).map(move |(places, related)| (relation, places, related))
        })
    }

    /// The longest verb phrase that starts here.
    pub(super) fn verb_at(&self, stems: &[String], start: usize) -> Option<Intent> {
        let longest = self.verbs.found_at(stems, start).max_by_key(|(places, _)| places.len());
        longest.map(|(_, intent)| *intent)
    }

    /// The place and the intent of a sentence's leading verb.
    pub(super) fn leading_verb(&self, stems: &[String]) -> Option<(usize, Intent)> {
        (0..stems.len().min(VERB_WITHIN)).find_map(|at| Some((at, self.verb_at(stems, at)?)))
    }
}

fn entries(list: &str) -> impl Iterator<Item = &str> {
    list.lines().filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// The index holds no stop words, so `log in` is looked for as `login`.
fn as_indexed(phrase: &str) -> Phrase {
    if words(phrase).any(|word| is_stop_word(&word)) {
        vec![stem(&words(phrase).collect::<String>())]
    } else {
        stems(phrase)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_verb_phrase_decides_also_with_words_in_its_middle() {
        let lexicon = Lexicon::load();
        let intent = |text| lexicon.leading_verb(&stems(text)).map(|(_, intent)| intent);
        assert_eq!(intent("get a report"), Some(Intent::READ));
        assert_eq!(intent("get rid of a report"), Some(Intent::REMOVE));
        assert_eq!(intent("please take the site down"), Some(Intent::REMOVE));
        assert_eq!(intent("quarterly figures"), None);
    }

    #[test]
    fn no_entry_has_an_empty_phrase() {
        for entry in [THESAURUS, ASSOCIATIONS, INTENTS].into_iter().flat_map(entries) {
            assert!(
                entry.split([',', '>', ':']).all(|phrase| !stems(phrase).is_empty()),
                "{entry}"
            );
        }
    }
}
