//! Takes one part out of a long JSON value or text.
//!
//! A part of JSON has the shape of the whole, and holds whole items. Only an item that is too long
//! for a part of its own is opened and cut inside, by the same rule; a string is cut at a line.
//! An object's longest member comes first and its short ones last, so a cursor beside a list
//! arrives only with the end of that list.
//!
//! An *offset* counts the bytes of the values that earlier parts gave, in that order. *Room* is
//! counted in characters as they go to the client, where the part is itself inside a JSON string.

use std::cmp::Reverse;

use serde::Serialize;
use serde_json::Value;

use super::children::{self, Child, Picked};

/// Each level that is opened reads its text again.
const MAX_DEPTH: usize = 32;
/// For a level's brackets and its step in [`Cut::at`].
const LEVEL_ROOM: usize = 16;
/// In UTF-8, for each that UTF-16 counts.
const MAX_BYTES_A_CHARACTER: usize = 3;

/// Where a part stops.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Cut {
    /// The keys and indexes that lead to the value which goes on in the next part.
    pub(super) at: Vec<Value>,
    /// How much of that value is still to come.
    pub(super) left: usize,
    pub(super) unit: &'static str,
    #[serde(skip)]
    pub(super) offset: usize,
}

/// A part, and where it stops unless it is the last. `None` if nothing fits, or if the offset is
/// not one at which a part can stop.
pub(super) type Taken<T> = Option<(T, Option<Cut>)>;

/// `budget` decides which members are long, so it must be the same for every part.
pub(super) fn json(json: &str, offset: usize, room: usize, budget: usize) -> Taken<String> {
    let mut cutter = Cutter { part: String::new(), room, budget, has_content: false };
    let cut = cutter.open(json.trim_ascii(), offset, 0)?;
    cutter.has_content.then_some((cutter.part, cut))
}

pub(super) fn text(text: &str, offset: usize, room: usize) -> Taken<&str> {
    lines(text, offset, room, escaped_once)
}

pub(super) fn file(length: usize, offset: usize, room: usize) -> Taken<std::ops::Range<usize>> {
    // Base64 spells three bytes in four characters.
    let end = length.min(offset.checked_add(room / 4 * 3)?);
    let cut = Cut { at: Vec::new(), left: length - end, unit: "bytes", offset: end };
    (offset < end).then(|| (offset..end, (end < length).then_some(cut)))
}

/// As JavaScript counts them, which is never fewer than anybody else does.
pub(super) fn characters(text: &str) -> usize {
    text.bytes().map(utf16_units).sum()
}

/// Counts only where the length in bytes does not tell.
pub(super) fn has_at_most(utf8: &[u8], characters: usize) -> bool {
    utf8.len() <= characters
        || (utf8.len() <= MAX_BYTES_A_CHARACTER * characters
            && utf8.iter().copied().map(utf16_units).sum::<usize>() <= characters)
}

/// The room that a text takes.
pub(super) fn room_for(text: &str) -> usize {
    text.bytes().map(escaped_once).sum()
}

struct Cutter {
    part: String,
    room: usize,
    budget: usize,
    has_content: bool,
}

impl Cutter {
    /// Writes what fits of a value, from `offset` on.
    fn open(&mut self, json: &str, offset: usize, depth: usize) -> Option<Option<Cut>> {
        self.room = self.room.checked_sub(LEVEL_ROOM).filter(|_| depth < MAX_DEPTH)?;
        if json.starts_with('"') {
            let whole: String = serde_json::from_str(json).ok()?;
            let (part, cut) = lines(&whole, offset, self.room, escaped_twice)?;
            self.room -= part.bytes().map(escaped_twice).sum::<usize>();
            self.part += &Value::from(part).to_string();
            self.has_content = true;
            return Some(cut);
        }
        let is_list = json.starts_with('[');
        let is_short = |child: &Child| !is_list && child.json.len() <= self.budget / 8;
        let (mut picked, mut short_room) =
            (Picked::new(offset, MAX_BYTES_A_CHARACTER * self.room + 1), 0);
        let mut long = Vec::new();
        children::for_each(json, |child| match is_short(&child) {
            true => short_room += room_for(&label(&child)) + room_for(child.json) + 1,
            false if is_list => picked.offer(child),
            false => long.push(child),
        })?;
        long.sort_by_key(|member| Reverse(member.json.len()));
        long.into_iter().for_each(|member| picked.offer(member));
        let tail = (short_room <= self.budget / 4).then_some((picked.count, short_room));
        if short_room > 0 {
            children::for_each(json, |child| {
                if is_short(&child) {
                    picked.offer(child);
                }
            })?;
        }
        self.part.push(if is_list { '[' } else { '{' });
        let cut =
            self.children(picked, if is_list { "items" } else { "fields" }, tail, offset, depth)?;
        self.part.push(if is_list { ']' } else { '}' });
        Some(cut)
    }

    /// `tail` is the index from which the children stay together, and the room that they take.
    fn children(
        &mut self,
        Picked { children, count, .. }: Picked<'_>,
        unit: &'static str,
        tail: Option<(usize, usize)>,
        offset: usize,
        depth: usize,
    ) -> Option<Option<Cut>> {
        let before = |index, offset| {
            (index < count).then(|| Cut { at: Vec::new(), left: count - index, unit, offset })
        };
        let (empty, mut cut) = (self.part.len(), None);
        for (index, start, child) in children {
            let (json, label, within) = (child.json, label(&child), offset.saturating_sub(start));
            let may_fit = json.len() <= MAX_BYTES_A_CHARACTER * self.room;
            let needed = if may_fit { room_for(&label) + room_for(json) + 1 } else { usize::MAX };
            let together = tail.filter(|(first, _)| *first == index).map_or(0, |(_, room)| room);
            if self.has_content && needed.max(together) > self.room {
                return Some(before(index, start));
            }
            if self.part.len() > empty {
                self.part.push(',');
            }
            self.part += &label;
            cut = before(index + 1, start + json.len());
            if within == 0 && needed <= self.room {
                self.part += json;
                (self.room, self.has_content) = (self.room - needed, true);
                continue;
            }
            // Once for the part, and once for `at`.
            self.room = self.room.checked_sub(2 * room_for(&label))?;
            if let Some(mut inner) = self.open(json, within, depth + 1)? {
                inner.at.insert(0, child.name.map_or(index.into(), Value::from));
                return Some(Some(Cut { offset: start + inner.offset, ..inner }));
            }
        }
        Some(cut)
    }
}

fn label(child: &Child<'_>) -> String {
    child.name.as_deref().map(|name| format!("{}:", Value::from(name))).unwrap_or_default()
}

/// Whole lines, unless the first is too long by itself.
fn lines(text: &str, offset: usize, mut room: usize, cost: fn(u8) -> usize) -> Taken<&str> {
    let rest = text.get(offset..)?;
    // The later bytes of a character cost nothing, so this stops where one starts.
    let mut is_over = |byte| room.checked_sub(cost(byte)).map(|left| room = left).is_none();
    let Some(over) = rest.bytes().position(&mut is_over) else { return Some((rest, None)) };
    let (part, left) = rest.split_at(rest[..over].rfind('\n').map_or(over, |last| last + 1));
    let (offset, left) = (offset + part.len(), left.chars().count());
    (!part.is_empty())
        .then(|| (part, Some(Cut { at: Vec::new(), left, unit: "characters", offset })))
}

/// A character is counted at its first byte.
fn utf16_units(byte: u8) -> usize {
    match byte {
        0x80..0xc0 => 0,
        0xf0.. => 2,
        _ => 1,
    }
}

fn escaped_once(byte: u8) -> usize {
    match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 2,
        ..b' ' => 6,
        _ => utf16_units(byte),
    }
}

fn escaped_twice(byte: u8) -> usize {
    match byte {
        b'"' | b'\\' => 4,
        ..b' ' => escaped_once(byte) + 1,
        _ => utf16_units(byte),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    /// Each part, with the path of the value that goes on in the next.
    fn parts(whole: &str, room: usize) -> Vec<(Value, Option<Vec<Value>>)> {
        let (mut parts, mut offset) = (Vec::new(), Some(0));
        while let Some(from) = offset {
            let (part, cut) = json(whole, from, room, room).unwrap();
            assert!(characters(&json!(part).to_string()) <= room, "{part}");
            offset = cut.as_ref().map(|cut| cut.offset);
            parts.push((part.parse().unwrap(), cut.map(|cut| cut.at)));
        }
        parts
    }

    /// The manual's rule for putting parts together.
    fn join(whole: &mut Value, part: Value, at: &[Value]) {
        match (whole, part, at.split_first()) {
            (Value::String(whole), Value::String(part), None) => *whole += &part,
            (Value::Array(whole), Value::Array(mut part), step) => {
                if let Some((index, deeper)) = step {
                    assert_eq!(*index, whole.len() - 1);
                    join(whole.last_mut().unwrap(), part.remove(0), deeper);
                }
                whole.extend(part);
            }
            (Value::Object(whole), Value::Object(mut part), step) => {
                if let Some((Value::String(name), deeper)) = step {
                    join(&mut whole[name], part.remove(name).unwrap(), deeper);
                }
                assert!(part.keys().all(|name| !whole.contains_key(name)));
                whole.extend(part);
            }
            other => panic!("the parts do not match: {other:?}"),
        }
    }

    #[test]
    fn a_cursor_comes_only_with_the_last_of_its_list_whose_items_stay_whole() {
        for count in 100..160 {
            let items: Vec<_> = (0..count).map(|id| json!({"id": id, "name": "tea"})).collect();
            let whole = json!({"cursor": "abc", "items": items, "more": true, "total": 900});
            let parts = parts(&whole.to_string(), 800);
            let ((last, _), earlier) = parts.split_last().unwrap();
            assert!(last["cursor"] == "abc" && last["total"] == 900 && !earlier.is_empty());
            for (part, at) in earlier {
                assert!(part.get("cursor").is_none() && at.as_ref().unwrap().len() <= 1, "{part}");
            }
        }
    }

    #[test]
    fn text_is_cut_after_a_line_and_a_long_line_between_characters() {
        assert_eq!(text("one\ntwo\nthree\n", 0, 12).unwrap().0, "one\ntwo\n");
        assert_eq!(text("é😀é", 0, 2).unwrap().0, "é");
    }

    #[test]
    fn what_cannot_be_cut_and_an_offset_that_is_made_up_give_no_part() {
        let deep = "[".repeat(100_000) + &"]".repeat(100_000);
        for (whole, offset) in [(&*deep, 0), ("[100, 200]", 1), ("[1]", 9), (r#""é""#, 1)] {
            assert_eq!(json(whole, offset, 5000, 5000), None);
        }
    }

    fn any_json() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            any::<i64>().prop_map_into(),
            "[a\"\\\\\n\u{1}é😀]{0,9}".prop_map_into(),
            "[a-z \"\né😀]{200,500}".prop_map_into(),
        ];
        leaf.prop_recursive(4, 60, 8, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..8).prop_map_into(),
                prop::collection::btree_map("[a-e\"]{1,2}", inner, 0..8).prop_map(|it| json!(it)),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 100, ..crate::seeded() })]
        #[test]
        fn the_parts_fit_and_add_up_to_the_whole(value in any_json(), room in 300..900_usize) {
            let whole = json!([value, 0]);
            let mut parts = parts(&format!("{whole:#}"), room).into_iter();
            let (mut joined, mut at) = parts.next().unwrap();
            for (part, next) in parts {
                join(&mut joined, part, &std::mem::replace(&mut at, next).unwrap());
            }
            prop_assert_eq!(joined, whole);
        }
    }
}
