//! One spelling for equal params, so that a quote, a key or an approval binds what they mean.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

/// Compact, with sorted keys and plain escapes. Numbers keep their digits: a tree of floats would
/// take two different amounts for one.
pub(super) fn canonical(params: &RawValue) -> serde_json::Result<Box<RawValue>> {
    let text = params.get();
    match text.as_bytes().first() {
        Some(b'{') => {
            let members: BTreeMap<String, &RawValue> = serde_json::from_str(text)?;
            let members = members.into_iter().map(|(key, value)| Ok((key, canonical(value)?)));
            serde_json::value::to_raw_value(
                &members.collect::<serde_json::Result<BTreeMap<_, _>>>()?,
            )
        }
        Some(b'[') => {
            let items = serde_json::from_str::<Vec<&RawValue>>(text)?.into_iter().map(canonical);
            serde_json::value::to_raw_value(&items.collect::<serde_json::Result<Vec<_>>>()?)
        }
        Some(b'"') if text.contains('\\') => {
            serde_json::value::to_raw_value(&serde_json::from_str::<String>(text)?)
        }
        _ => Ok(params.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelled(json: &str) -> String {
        canonical(serde_json::from_str(json).unwrap()).unwrap().get().to_owned()
    }

    #[test]
    fn order_space_and_escapes_do_not_matter() {
        let json = "{ \"b\": [ {\"y\": 1,\n \"x\": \"\\u0041\"} ], \"\\u0061\": null }";
        assert_eq!(spelled(json), r#"{"a":null,"b":[{"x":"A","y":1}]}"#);
    }

    #[test]
    fn numbers_that_a_float_confuses_stay_apart() {
        assert_ne!(spelled("[0.1]"), spelled("[0.10000000000000000001]"));
        assert_ne!(spelled("[36893488147419103232]"), spelled("[36893488147419103233]"));
    }
}
