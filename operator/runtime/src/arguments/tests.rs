use proptest::prelude::*;
use serde_json::json;

use super::*;

/// What is sent for the one argument `x`, or the refusal's message.
fn sent(schema: &Value, json: &str) -> Result<String, String> {
    let definitions = json!({"level": {"type": "integer", "enum": [1, 2]}});
    let root = json!({"type": "object", "properties": {"x": schema}, "$defs": definitions});
    let checker = Checker::compile(&Schema::new(root)).unwrap();
    match checker.accept(&format!(r#"{{"x":{json}}}"#), [].iter()) {
        Ok(sent) => Ok(sent.strip_prefix(r#"{"x":"#).map_or("", |it| &it[..it.len() - 1]).into()),
        Err(refusal) => Err(refusal.message),
    }
}

fn typed(name: &str) -> Value {
    json!({"type": name})
}

fn record(fields: Value) -> Value {
    json!({"type": "object", "properties": fields})
}

#[test]
fn a_value_with_one_reading_is_converted() {
    let (integer, string) = (typed("integer"), typed("string"));
    let tagged = |tag, n: &Value| record(json!({"kind": {"const": tag}, "n": n}));
    for (schema, given, expected) in [
        (&integer, r#""9007199254740993""#, "9007199254740993"),
        (&integer, "9007199254740993.00", "9007199254740993"),
        (&integer, r#""42.0""#, "42"),
        (&integer, "null", ""),
        (&typed("number"), r#""0.10""#, "0.10"),
        (&typed("number"), "42.0", "42.0"),
        (&typed("boolean"), r#""true""#, "true"),
        (&string, "0.10", r#""0.10""#),
        (&json!({"$ref": "#/$defs/level"}), r#""2""#, "2"),
        (&json!({"enum": ["1", 2]}), r#""2""#, "2"),
        (&json!({"type": ["integer", "null"]}), "null", "null"),
        (&json!({"type": ["integer", "string"]}), r#""42""#, r#""42""#),
        (&json!({"anyOf": [integer, {"enum": [""]}]}), r#""42""#, "42"),
        (&json!({"anyOf": [integer, typed("null")]}), "42.0", "42"),
        (&json!({"type": "array", "items": integer}), r#"" [\"1\", 2.0] ""#, "[1,2]"),
        (&record(json!({"a": integer, "b": string})), r#""{\"a\":null,\"b\":7}""#, r#"{"b":"7"}"#),
        (
            &json!({"oneOf": [tagged("a", &integer), tagged("b", &string)]}),
            r#"{"kind":"a","n":"1"}"#,
            r#"{"kind":"a","n":1}"#,
        ),
    ] {
        assert_eq!(sent(schema, given).as_deref(), Ok(expected), "{given} for {schema}");
    }
}

#[test]
fn a_value_with_no_reading_or_with_two_is_refused_by_its_path() {
    let (integer, string) = (typed("integer"), typed("string"));
    let either = [json!({"a": integer, "b": string}), json!({"a": string, "b": integer})];
    for (schema, given, path) in [
        (&integer, r#""007""#, "x"),
        (&integer, r#"" 7""#, "x"),
        (&integer, r#""4.5""#, "x"),
        (&typed("number"), r#""1e999""#, "x"),
        (&typed("boolean"), r#""yes""#, "x"),
        (&string, "true", "x"),
        (&typed("object"), r#""{\"a\":1,\"a\":2}""#, "x"),
        (&json!({"type": "integer", "maximum": 5}), r#""6""#, "x"),
        (&json!({"properties": {"a": integer}, "required": ["a"]}), r#"{"a":null}"#, "x.a"),
        (&json!({"additionalProperties": string}), r#"{"a":null}"#, "x.a"),
        (&json!({"anyOf": either.map(record)}), r#"{"a":"1","b":"2"}"#, "x"),
    ] {
        let refusal = sent(schema, given).expect_err(given);
        assert!(refusal.contains(&format!("\n- {path}: ")), "{given}: {refusal}");
    }
}

#[test]
fn what_a_client_adds_is_dropped_unless_the_tool_declares_it() {
    let schema = Schema::new(record(json!({"toolCallId": {}})));
    let given = r#"{"wait_for_previous":true,"toolCallId":"a"}"#;
    let sent = Checker::compile(&schema).unwrap().accept(given, [].iter());
    assert_eq!(sent.unwrap(), r#"{"toolCallId":"a"}"#);
}

#[test]
fn an_empty_list_is_one_of_two_kinds_of_list_and_a_mixed_one_is_not() {
    let lists = ["integer", "boolean"].map(|it| json!({"type": "array", "items": typed(it)}));
    let schema = json!({"oneOf": lists});
    for list in ["[]", "[1]", "[true]"] {
        assert_eq!(sent(&schema, list).unwrap(), list);
    }
    assert!(sent(&schema, "[1,true]").is_err());
}

#[test]
fn integer_names_are_checked_as_the_numbers_that_they_spell() {
    for names in [json!({"$ref": "#/$defs/level"}), json!({"type": "integer", "maximum": 2})] {
        let schema = json!({"propertyNames": names});
        assert!(sent(&schema, r#"{"1":0,"2":0}"#).is_ok());
        assert!(sent(&schema, r#"{"3":0}"#).unwrap_err().contains(r#"x: the key "3""#));
        assert!(sent(&schema, r#"{"a":0}"#).is_err());
    }
}

#[test]
fn a_letter_that_backslash_w_does_not_match_is_explained() {
    let word = json!({"type": "string", "pattern": r"^\w+$"});
    let optional = json!({"anyOf": [word, typed("null")]});
    for schema in [&word, &optional, &json!({"pattern": r"^(?!a)\w+\b$"})] {
        assert!(sent(schema, r#""zoë!""#).unwrap_err().contains("only ASCII"), "{schema}");
        assert!(!sent(schema, r#""zoe!""#).unwrap_err().contains("only ASCII"));
    }
    assert!(sent(&word, r#""zoë""#).is_err());
}

#[test]
fn an_optional_value_is_explained_by_the_branch_of_its_type() {
    let optional = json!({"anyOf": [record(json!({"a": {"maximum": 5}})), typed("null")]});
    assert!(sent(&optional, r#"{"a":6}"#).unwrap_err().contains("x.a: the value is greater"));
    assert!(sent(&optional, "true").unwrap_err().contains("x: the value is not of type"));
}

#[test]
fn an_extra_key_may_not_look_like_a_declared_or_reserved_one() {
    let rows =
        json!({"items": {"allOf": [record(json!({"size": {"maximum": 5}, "ID": {}, "id": {}}))]}});
    assert!(sent(&rows, r#"[{"size":1,"other":9,"ID":1,"id":2}]"#).is_ok());
    for key in ["Size", "ſize"] {
        let refusal = sent(&rows, &format!(r#"[{{}},{{"{key}":9}}]"#)).unwrap_err();
        assert!(refusal.contains(&format!("x.1.{key}: differs from size")), "{refusal}");
    }
    let open = Checker::compile(&Schema::new(json!({}))).unwrap();
    let accepts = |json| open.accept(json, ["org".to_owned()].iter()).is_ok();
    assert!(accepts(r#"{"team":1}"#) && !accepts(r#"{"org":1}"#) && !accepts(r#"{"ORG":1}"#));
}

#[test]
fn unions_nested_deep_are_given_up_and_refused() {
    let child = json!({"$ref": "#/properties/x"});
    let kinds = ["a", "b", "c"].map(|kind| record(json!({"child": child, "a": {"const": kind}})));
    let tree = (0..60).fold(json!({"a": "z"}), |child, _| json!({"a": "c", "child": child}));
    assert!(sent(&json!({"anyOf": kinds}), &tree.to_string()).is_err());
}

fn any_schema() -> impl Strategy<Value = Value> {
    let leaves = [
        typed("integer"),
        typed("number"),
        typed("string"),
        typed("boolean"),
        json!({"type": ["integer", "null"]}),
        json!({"type": "integer", "minimum": 2}),
        json!({"enum": ["1", 2]}),
        json!({"$ref": "#/$defs/level"}),
    ];
    prop::sample::select(leaves.to_vec()).prop_recursive(3, 12, 2, |inner| {
        let pair = || (inner.clone(), inner.clone());
        prop_oneof![
            pair().prop_map(|(a, b)| record(json!({"a": a, "b": b}))),
            pair().prop_map(|(a, b)| json!({"anyOf": [a, b]})),
            inner.clone().prop_map(|items| json!({"type": "array", "items": items})),
        ]
    })
}

/// A value as a client might misspell it.
#[derive(Clone, Debug)]
enum Given {
    Scalar(&'static str),
    List(Box<Given>),
    Record(Box<(Given, Given)>),
    Quoted(Box<Given>),
}

impl Given {
    /// Of the schema's shape, so that many have a reading.
    fn like(schema: &Value) -> BoxedStrategy<Self> {
        const SCALARS: [&str; 6] = ["1", "2", "0.10", "36893488147419103233", "true", "null"];
        let plain = if let Some(branches) = schema["anyOf"].as_array() {
            prop_oneof![Self::like(&branches[0]), Self::like(&branches[1])].boxed()
        } else if let Some(items) = schema.get("items") {
            Self::like(items).prop_map(|item| Self::List(item.into())).boxed()
        } else if let Some(fields) = schema.get("properties") {
            let pair = (Self::like(&fields["a"]), Self::like(&fields["b"]));
            pair.prop_map(|pair| Self::Record(pair.into())).boxed()
        } else {
            prop::sample::select(&SCALARS[..]).prop_map(Self::Scalar).boxed()
        };
        prop_oneof![2 => plain.clone(), 1 => plain.prop_map(|it| Self::Quoted(it.into()))].boxed()
    }

    /// The value as it was sent, and then every other spelling that it could stand for, whatever
    /// the schema. The empty text is a field left out. Digits are only ever copied.
    fn spellings(&self) -> Vec<String> {
        match self {
            Self::Scalar("null") => vec!["null".into(), String::new()],
            Self::Scalar("true") => vec!["true".into()],
            Self::Scalar(number) => vec![number.to_string(), format!("\"{number}\"")],
            Self::List(item) => {
                let items = item.spellings().into_iter().filter(|item| !item.is_empty());
                items.map(|item| format!("[{item}]")).collect()
            }
            Self::Record(pair) => {
                let mut all = Vec::new();
                for a in pair.0.spellings() {
                    for b in pair.1.spellings() {
                        let fields = [("a", &a), ("b", &b)].into_iter();
                        all.push(object(fields.filter(|(_, json)| !json.is_empty())));
                    }
                }
                all
            }
            Self::Quoted(inner) => {
                let mut all = inner.spellings();
                let quoted = json!(all[0]).to_string();
                let is_text = all[0].starts_with(['"', 'n']);
                all.retain(|other| *other != quoted && !is_text);
                all.insert(0, quoted);
                all
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1500, ..crate::seeded() })]

    /// The oracle tries every spelling against the plain validator.
    #[test]
    fn conversion_keeps_what_fits_takes_the_only_reading_and_never_picks_one_of_two(
        (schema, given) in any_schema().prop_flat_map(|it| (Just(it.clone()), Given::like(&it))),
    ) {
        let rules = json!({"allOf": [schema], "$defs": {"level": {"enum": [1, 2]}}});
        let oracle = jsonschema::validator_for(&rules).unwrap();
        let fits = |json: &&String| json.is_empty() || oracle.is_valid(&json.parse().unwrap());
        let spellings = given.spellings();
        let fitting: Vec<_> = spellings.iter().filter(fits).collect();
        let sent = sent(&schema, &spellings[0]);
        match fitting[..] {
            [first, ..] if *first == spellings[0] => prop_assert_eq!(sent, Ok(first.clone())),
            [] => prop_assert!(sent.unwrap_err().contains("\n- x")),
            [only] => prop_assert_eq!(sent, Ok(only.clone())),
            // Spellings that change a part which already fits are no readings.
            _ => if let Ok(sent) = sent {
                prop_assert!(fitting.contains(&&sent));
                let branches = schema["anyOf"].as_array().into_iter().flatten();
                let mut readings = branches.filter_map(|it| self::sent(it, &spellings[0]).ok());
                prop_assert!(readings.all(|reading| reading == sent));
            },
        }
    }
}
