//! What moves a hash, and what never does.

use countersign_contract::{Catalog, Digest, Snapshot};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Map, Value, json};

use crate::support::{as_first_read, content, openapi, read, snapshot};

fn shop_hashes(of: impl Fn(&Catalog, &str, Value) -> Snapshot) -> [[String; 2]; 2] {
    let catalog = read(include_str!("../data/shop.yaml"));
    let curated = json!({"arguments": {"store": {"from": "org"}}, "response": {"fields": ["id"]}});
    [("create_order", json!({})), ("list_orders", curated)].map(|(name, curation)| {
        let tool = of(&catalog, name, curation);
        [tool.fingerprint(), tool.contract_hash()].map(|hash| hash.short(32).to_owned())
    })
}

/// These are 0.1.0's. A release that changes one of them revokes every approval made with it.
#[test]
fn the_hashes_of_a_known_description_never_change() {
    assert_eq!(
        shop_hashes(as_first_read),
        [
            ["5e35da973c4fed78445808e28db8d8d8", "221a6ed1229bbd8ae5f1868a3a508b95"],
            ["7d8810affebf040f295b4128d9e42bd0", "8aa71528023749fb3b1b92cc5b1e9c98"]
        ]
    );
}

const COMPONENTS: usize = 4;

/// A schema, apart from how it is written.
#[derive(Clone, Debug)]
enum Model {
    Leaf(usize),
    Component(usize),
    List(Box<Model>),
    Object(Vec<Model>),
    Either(Vec<Model>),
}

#[derive(Clone, Debug)]
struct Api {
    components: Vec<Vec<Model>>,
    parameters: Vec<Model>,
}

/// How an API is written.
#[derive(Clone, Debug, Default)]
struct Writing {
    /// Decides the order of keys, parameters, `required` and `enum`.
    order: u64,
    names: u64,
    prose: Option<String>,
    yaml: bool,
    /// Tightens the leaf that is written at this count.
    tightened: Option<usize>,
}

fn apis() -> impl Strategy<Value = Api> {
    let leaf =
        prop_oneof![(0..4usize).prop_map(Model::Leaf), (0..COMPONENTS).prop_map(Model::Component)];
    let model = leaf.prop_recursive(3, 24, 5, |inner| {
        prop_oneof![
            inner.clone().prop_map(|item| Model::List(Box::new(item))),
            prop::collection::vec(inner.clone(), 1..6).prop_map(Model::Object),
            prop::collection::vec(inner, 2..4).prop_map(Model::Either),
        ]
    });
    let fields = prop::collection::vec(model, 1..5);
    (prop::collection::vec(fields.clone(), COMPONENTS), fields)
        .prop_map(|(components, parameters)| Api { components, parameters })
}

impl Writing {
    fn shuffled<T>(&self, items: impl IntoIterator<Item = T>) -> Vec<T> {
        let mut items: Vec<_> = items.into_iter().enumerate().collect();
        items.sort_by_cached_key(|(at, _)| Digest::of(&(at, self.order)));
        items.into_iter().map(|(_, item)| item).collect()
    }

    fn name(&self, index: usize) -> String {
        format!("C{}", Digest::of(&(index, self.names)).short(6))
    }

    fn schema(&self, model: &Model, leaves: &mut usize) -> Value {
        let mut schema = match model {
            Model::Leaf(kind) => self.leaf(*kind, leaves),
            Model::Component(index) => crate::support::component(&self.name(*index)),
            Model::List(item) => json!({"type": "array", "items": self.schema(item, leaves)}),
            Model::Object(fields) => self.object(fields, leaves),
            Model::Either(all) => {
                json!({"oneOf": all.iter().map(|m| self.schema(m, leaves)).collect::<Value>()})
            }
        };
        if let Some(prose) = &self.prose {
            let text = format!("{prose} {leaves}");
            (schema["description"], schema["title"], schema["example"]) =
                (json!(text), json!(text), json!([text]));
        }
        schema
    }

    fn leaf(&self, kind: usize, leaves: &mut usize) -> Value {
        let tight = self.tightened == Some(*leaves);
        *leaves += 1;
        let bound = if self.yaml { json!(10.0) } else { json!(10) };
        match kind {
            0 => json!({"type": "string", "nullable": !tight}),
            1 => json!({"type": "number", "maximum": bound, "exclusiveMaximum": tight}),
            2 => {
                json!({"enum": self.shuffled(["NO", "on", "0755"].into_iter().skip(tight.into()))})
            }
            _ => json!({"type": "string", "pattern": if tight { "^a" } else { "a" }}),
        }
    }

    /// One field is called `description`, which is no prose.
    fn object(&self, fields: &[Model], leaves: &mut usize) -> Value {
        let names = ["description", "b", "c", "d", "e"];
        let properties: Map<_, _> = names
            .iter()
            .zip(fields)
            .map(|(n, m)| (n.to_string(), self.schema(m, leaves)))
            .collect();
        json!({"type": "object", "required": self.shuffled(properties.keys()), "properties": properties})
    }

    /// Every component is a field of the body, so that every leaf is validated.
    fn document(&self, api: &Api, leaves: &mut usize) -> String {
        let schemas: Map<_, _> = api
            .components
            .iter()
            .enumerate()
            .map(|(at, fields)| (self.name(at), self.object(fields, leaves)))
            .collect();
        let parameter = |(at, model)| json!({"name": format!("p{at}"), "in": "query", "schema": self.schema(model, leaves)});
        let parameters: Vec<_> = api.parameters.iter().enumerate().map(parameter).collect();
        let body =
            content(self.object(&Vec::from_iter((0..COMPONENTS).map(Model::Component)), leaves));
        let operation = json!({"parameters": self.shuffled(parameters), "requestBody": body, "responses": {"200": body}});
        let document = openapi(json!({"/x": {"post": operation}}), schemas.into());
        if self.yaml {
            serde_saphyr::to_string(&document).expect("YAML")
        } else {
            self.json(&document)
        }
    }

    fn json(&self, value: &Value) -> String {
        match value {
            Value::Array(items) => format!(
                "[{}]",
                items.iter().map(|item| self.json(item)).collect::<Vec<_>>().join(", ")
            ),
            Value::Object(fields) => {
                let members = fields
                    .iter()
                    .map(|(key, value)| format!("{}:{}", json!(key), self.json(value)));
                format!("{{{}}}", self.shuffled(members).join(",\n"))
            }
            scalar => scalar.to_string(),
        }
    }

    /// The fingerprint and the contract hash.
    fn hashes(&self, api: &Api) -> (Digest, Digest) {
        let tool =
            snapshot(&read(self.document(api, &mut 0)), "post_x", json!({})).expect("a tool");
        (tool.fingerprint(), tool.contract_hash())
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn reordering_reformatting_and_renaming_components_moves_no_hash(api in apis(), order: u64, names: u64, yaml: bool) {
        let plain = Writing { prose: Some("Text".into()), ..Writing::default() };
        prop_assert_eq!(Writing { order, names, yaml, ..plain.clone() }.hashes(&api), plain.hashes(&api));
    }

    #[test]
    fn prose_moves_the_fingerprint_and_never_the_contract_hash(api in apis(), prose in "[a-z]{1,40}") {
        let before = Writing::default().hashes(&api);
        let after = Writing { prose: Some(prose), ..Writing::default() }.hashes(&api);
        prop_assert_ne!(before.0, after.0);
        prop_assert_eq!(before.1, after.1);
    }

    #[test]
    fn any_change_to_what_is_validated_moves_the_contract_hash(api in apis(), which: prop::sample::Index) {
        let mut leaves = 0;
        Writing::default().document(&api, &mut leaves);
        prop_assume!(leaves > 0);
        let tightened = Writing { tightened: Some(which.index(leaves)), ..Writing::default() };
        prop_assert_ne!(tightened.hashes(&api).1, Writing::default().hashes(&api).1);
    }
}

#[test]
fn any_change_to_what_is_sent_moves_the_contract_hash() {
    let shop = include_str!("../data/shop.yaml");
    let hash = |text: &str, name| snapshot(&read(text), name, json!({})).unwrap().contract_hash();
    let changes = [
        ("list_orders", "/v1", "/v2"),
        ("list_orders", "/orders:", "/orders?all=true:"),
        ("list_orders", "    get:", "    head:"),
        ("list_orders", "limit, in: query", "limit, in: header"),
        ("list_orders", "explode: false", "explode: true"),
        ("list_orders", "explode: false", "explode: false, style: pipeDelimited"),
        ("list_orders", "explode: false", "explode: false, allowReserved: true"),
        ("list_orders", "application/json", "application/hal+json"),
        ("create_order", "        required: true\n", ""),
        (
            "create_order",
            "\n          application/json",
            "\n          application/x-www-form-urlencoded",
        ),
    ];
    for (name, before, after) in changes {
        assert_ne!(hash(&shop.replacen(before, after, 1), name), hash(shop, name), "{after}");
    }
}
