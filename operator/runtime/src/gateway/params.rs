//! One spelling for equal params, so that a quote, a key or an approval binds what they mean.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

/// Compact, with sorted keys and plain escapes. Numbers keep their digits: a tree of floats would
/// take two different amounts for one.
pub(super) fn canonical(params: &str) -> serde_json::Result<String> {
    let mut spelled = Vec::with_capacity(params.len());
    write(params, &mut spelled)?;
    Ok(String::from_utf8(spelled).expect("JSON is text"))
}

fn write(json: &str, out: &mut Vec<u8>) -> serde_json::Result<()> {
    match json.as_bytes().first() {
        Some(b'{') => {
            out.push(b'{');
            for (key, value) in serde_json::from_str::<BTreeMap<String, &RawValue>>(json)? {
                serde_json::to_writer(&mut *out, &key)?;
                out.push(b':');
                write(value.get(), out)?;
                out.push(b',');
            }
            out.pop_if(|last| *last == b',');
            out.push(b'}');
        }
        Some(b'[') => {
            out.push(b'[');
            for item in serde_json::from_str::<Vec<&RawValue>>(json)? {
                write(item.get(), out)?;
                out.push(b',');
            }
            out.pop_if(|last| *last == b',');
            out.push(b']');
        }
        Some(b'"') if json.contains('\\') => {
            serde_json::to_writer(out, &serde_json::from_str::<String>(json)?)?;
        }
        _ => out.extend_from_slice(json.as_bytes()),
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelled(json: &str) -> String {
        canonical(json).unwrap()
    }

    #[test]
    fn order_space_and_escapes_do_not_matter() {
        let json = "{ \"b\": [ {\"y\": 1,\n \"x\": \"\\u0041\"} ], \"\\u0061\": null }";
        assert_eq!(spelled(json), r#"{"a":null,"b":[{"x":"A","y":1}]}"#);
    }

    #[test]
    fn empty_lists_and_commas_in_text_are_kept() {
        assert_eq!(spelled(r#"[ [ ], { }, "," ]"#), r#"[[],{},","]"#);
    }

    #[test]
    fn numbers_that_a_float_confuses_stay_apart() {
        assert_ne!(spelled("[0.1]"), spelled("[0.10000000000000000001]"));
        assert_ne!(spelled("[36893488147419103232]"), spelled("[36893488147419103233]"));
    }
}
