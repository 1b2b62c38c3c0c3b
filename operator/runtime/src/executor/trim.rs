//! Cuts a JSON reply down to the approved fields. What is kept is copied as text, so numbers keep
//! their digits.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

/// Dotted paths, as a tree.
#[derive(Debug, Default)]
pub(super) struct Fields {
    whole: bool,
    members: BTreeMap<String, Fields>,
}

impl Fields {
    pub(super) fn new<'a>(paths: impl IntoIterator<Item = &'a str>) -> Self {
        let mut root = Self::default();
        for path in paths {
            let names = path.split('.').map(str::to_owned);
            names.fold(&mut root, |node, name| node.members.entry(name).or_default()).whole = true;
        }
        root
    }

    pub(super) fn trim(&self, json: &[u8]) -> serde_json::Result<Vec<u8>> {
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let mut kept = Vec::new();
        let mut parser = serde_json::Deserializer::from_slice(json);
        Trim { fields: self, kept: &mut kept }.deserialize(&mut parser)?;
        parser.end()?;
        Ok(kept)
    }

    /// A key may itself hold dots, as `@odata.nextLink` does.
    fn member(&self, key: &str) -> Option<&Self> {
        key.split('.').try_fold(self, |node, name| node.members.get(name))
    }
}

struct Trim<'a> {
    fields: &'a Fields,
    kept: &'a mut Vec<u8>,
}

impl Trim<'_> {
    /// A scalar stands where fields were expected. It is none of them.
    fn withhold<E>(self) -> Result<(), E> {
        self.kept.extend_from_slice(b"null");
        Ok(())
    }

    fn close<E>(self, bracket: u8) -> Result<(), E> {
        self.kept.pop_if(|last| *last == b',');
        self.kept.push(bracket);
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for Trim<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        if self.fields.whole {
            let value: &RawValue = serde::Deserialize::deserialize(deserializer)?;
            self.kept.extend_from_slice(value.get().as_bytes());
            return Ok(());
        }
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Trim<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        self.kept.push(b'{');
        while let Some(key) = map.next_key::<String>()? {
            let Some(fields) = self.fields.member(&key) else {
                map.next_value::<IgnoredAny>()?;
                continue;
            };
            serde_json::to_writer(&mut *self.kept, &key).map_err(serde::de::Error::custom)?;
            self.kept.push(b':');
            map.next_value_seed(Trim { fields, kept: self.kept })?;
            self.kept.push(b',');
        }
        self.close(b'}')
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        self.kept.push(b'[');
        while list.next_element_seed(Trim { fields: self.fields, kept: self.kept })?.is_some() {
            self.kept.push(b',');
        }
        self.close(b']')
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.withhold()
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        self.withhold()
    }

    fn visit_i64<E>(self, _: i64) -> Result<(), E> {
        self.withhold()
    }

    fn visit_u64<E>(self, _: u64) -> Result<(), E> {
        self.withhold()
    }

    fn visit_f64<E>(self, _: f64) -> Result<(), E> {
        self.withhold()
    }

    fn visit_str<E>(self, _: &str) -> Result<(), E> {
        self.withhold()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn trim(paths: &[&str], json: &str) -> String {
        let kept = Fields::new(paths.iter().copied()).trim(json.as_bytes());
        String::from_utf8(kept.unwrap()).unwrap()
    }

    #[test]
    fn kept_numbers_keep_their_digits() {
        let reply = r#"[{"id": 9007199254740993, "price": 0.10, "secret": 1}, {}]"#;
        assert_eq!(trim(&["id", "price"], reply), r#"[{"id":9007199254740993,"price":0.10},{}]"#);
    }

    #[test]
    fn a_scalar_where_fields_were_expected_is_withheld() {
        assert_eq!(trim(&["user.login"], r#"{"user": "secret"}"#), r#"{"user":null}"#);
        assert_eq!(trim(&["id"], r#""secret""#), "null");
    }

    #[test]
    fn a_key_may_hold_dots_and_a_whole_field_wins_over_its_parts() {
        let reply = r#"{"@odata.next": 1, "@odata.id": 2, "a": {"b": 3, "c": 4}}"#;
        let kept = r#"{"@odata.next":1,"a":{"b": 3, "c": 4}}"#;
        assert_eq!(trim(&["@odata.next", "a", "a.b"], reply), kept);
    }

    #[test]
    fn broken_or_bottomless_json_is_an_error() {
        for reply in [r#"{"id": 1} trailing"#.to_owned(), "[".repeat(100_000)] {
            assert!(Fields::new(["id"]).trim(reply.as_bytes()).is_err());
        }
    }

    fn any_json() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![Just(json!(null)), Just(json!("x,")), any::<i64>().prop_map_into()];
        leaf.prop_recursive(4, 32, 4, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map_into(),
                prop::collection::btree_map("[abc]", inner, 0..4).prop_map(|map| json!(map)),
            ]
        })
    }

    /// The rule for the paths `a` and `b.c`, stated on trees.
    fn expected(value: &Value, under_b: bool) -> Value {
        let member = |(key, value): (&String, &Value)| match (key.as_str(), under_b) {
            ("a", false) | ("c", true) => Some((key.clone(), value.clone())),
            ("b", false) => Some((key.clone(), expected(value, true))),
            _ => None,
        };
        match value {
            Value::Object(members) => Value::Object(members.iter().filter_map(member).collect()),
            Value::Array(items) => items.iter().map(|item| expected(item, under_b)).collect(),
            _ => Value::Null,
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn exactly_the_named_fields_are_kept(reply in any_json()) {
            let kept: Value = serde_json::from_str(&trim(&["a", "b.c"], &format!("{reply:#}")))?;
            prop_assert_eq!(kept, expected(&reply, false));
        }
    }
}
