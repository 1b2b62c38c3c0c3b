//! What the API server checks, for manifests that have not met one yet. The schemas and the CEL
//! rules are the CRDs' own, so a new rule is checked here too. One that cannot be evaluated refuses
//! the manifest.

use std::sync::LazyLock;

use anyhow::{Context, Result, anyhow, bail, ensure};
use countersign_api::actions::Key;
use countersign_api::resources::{
    Approval, AuditRecord, Block, Capability, Installation, Package, Product, Source,
};
use jsonschema::Validator;
use kube::api::ObjectMeta;
use kube::{CustomResourceExt, Resource};
use serde::Deserialize;
use serde_json::{Value, json};

/// A kind's schema, from its CRD.
struct Schema {
    fields: Value,
    validator: Validator,
    rules: kube_cel::CompiledSchema,
}

static SCHEMAS: [(&str, LazyLock<Schema>); 8] = [
    ("Product", LazyLock::new(Schema::of::<Product>)),
    ("Source", LazyLock::new(Schema::of::<Source>)),
    ("Capability", LazyLock::new(Schema::of::<Capability>)),
    ("Approval", LazyLock::new(Schema::of::<Approval>)),
    ("Package", LazyLock::new(Schema::of::<Package>)),
    ("Installation", LazyLock::new(Schema::of::<Installation>)),
    ("Block", LazyLock::new(Schema::of::<Block>)),
    ("AuditRecord", LazyLock::new(Schema::of::<AuditRecord>)),
];

/// What the API server allows for all of an object's annotations, and for a ConfigMap's data.
const ANNOTATION_BYTES: usize = 256 << 10;
const DATA_BYTES: usize = 1 << 20;

thread_local! {
    static CEL: kube_cel::Validator = kube_cel::Validator::new();
}

impl Schema {
    fn of<K: CustomResourceExt>() -> Self {
        let mut fields = json!(K::crd().spec.versions[0].schema)["openAPIV3Schema"].take();
        let rules = kube_cel::compile_schema(&fields);
        for (field, kind) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")]
        {
            fields["properties"][field] = json!({"type": kind});
        }
        fields["properties"]["status"] = json!({});
        let validator = jsonschema::validator_for(&fields).expect("a CRD holds a valid schema");
        Self { fields, validator, rules }
    }

    fn check_rules(&self, manifest: &Value, old: Option<&Value>) -> Result<()> {
        let checked = CEL.with(|cel| cel.validate_compiled(&self.rules, manifest, old));
        checked.map_err(|broken| anyhow!("{}", broken[0]))
    }
}

pub(super) fn is_known(kind: &str) -> bool {
    SCHEMAS.iter().any(|(known, _)| *known == kind)
}

/// The manifest as it would be stored: checked, with no status and no empty fields.
pub(super) fn admit(key: &Key, mut manifest: Value) -> Result<Value> {
    if ["ConfigMap", "Secret"].contains(&key.kind.as_str()) && manifest["apiVersion"] == "v1" {
        return Ok(manifest);
    }
    check(key, &mut manifest).with_context(|| key.to_string().trim().to_owned())?;
    Ok(manifest)
}

fn check(key: &Key, manifest: &mut Value) -> Result<()> {
    let Some((_, schema)) = SCHEMAS.iter().find(|(kind, _)| *kind == key.kind) else {
        bail!("kind must be one of {}", SCHEMAS.each_ref().map(|(kind, _)| *kind).join(", "));
    };
    let version = Product::api_version(&());
    ensure!(manifest["apiVersion"] == *version, "apiVersion must be {version}");
    check_metadata(key, &manifest["metadata"])?;
    manifest["status"] = Value::Null;
    prune(manifest, &schema.fields, "")?;
    schema.validator.validate(manifest).map_err(|error| {
        let path = dotted(error.instance_path().as_str());
        if path.is_empty() { anyhow!("{error}") } else { anyhow!("{path}: {error}") }
    })?;
    schema.check_rules(manifest, None)
}

/// The rules that compare an object with its earlier self, such as that a Package is immutable.
pub(super) fn check_change(key: &Key, old: &Value, new: &Value) -> Result<()> {
    let schema = SCHEMAS.iter().find(|(kind, _)| *kind == key.kind && old != new);
    schema.map_or(Ok(()), |(_, schema)| schema.check_rules(new, Some(old)))
}

/// For a ConfigMap or Secret that the product uses. Others may be templates, or somebody else's.
pub(super) fn check_data(key: &Key, manifest: &Value) -> Result<()> {
    check_metadata(key, &manifest["metadata"])?;
    let mut size = 0;
    for field in ["data", "binaryData", "stringData"] {
        let is_base64 = field == "binaryData" || (field == "data" && key.kind == "Secret");
        for (name, value) in manifest[field].as_object().into_iter().flatten() {
            let is_word = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
            ensure!(
                is_word
                    && (1..=253).contains(&name.len())
                    && name != "."
                    && !name.starts_with(".."),
                "the key {name} of {field} must be letters, digits, dashes, dots and underscores"
            );
            let text = value.as_str().unwrap_or_default();
            size += if is_base64 { text.trim_end_matches('=').len() * 3 / 4 } else { text.len() };
        }
    }
    ensure!(size <= DATA_BYTES, "it holds over the 1 MiB that a cluster takes");
    Ok(())
}

fn check_metadata(key: &Key, metadata: &Value) -> Result<()> {
    let parsed = ObjectMeta::deserialize(metadata).context("metadata")?;
    let known = json!(parsed);
    let mut fields = metadata.as_object().into_iter().flatten();
    if let Some((field, _)) = fields.find(|(f, value)| !value.is_null() && known.get(f).is_none()) {
        bail!("unknown field metadata.{field}; correct or remove it");
    }
    let name = key.name.as_str();
    // The CRD's rule for an Installation's name asks more, and says so.
    ensure!(
        is_dns_name(name) || (key.kind == "Installation" && !name.is_empty()),
        "metadata.name must be lower-case letters and digits, with dashes or dots between them"
    );
    for (key, value) in parsed.labels.iter().flatten() {
        ensure!(
            is_qualified_name(key) && is_label_word(value),
            "the label {key}={value} is not valid; give at most 63 letters and digits on each \
             side, with dashes, dots or underscores between them"
        );
    }
    let annotations = parsed.annotations.unwrap_or_default();
    if let Some(key) = annotations.keys().find(|key| !is_qualified_name(&key.to_lowercase())) {
        bail!("the annotation {key} is not valid; name it as you would a label");
    }
    let size: usize = annotations.iter().map(|(key, value)| key.len() + value.len()).sum();
    ensure!(
        size <= ANNOTATION_BYTES,
        "metadata.annotations has over the 256 KiB that a cluster takes"
    );
    Ok(())
}

fn is_qualified_name(key: &str) -> bool {
    let (has_valid_prefix, name) =
        key.split_once('/').map_or((true, key), |(prefix, name)| (is_dns_name(prefix), name));
    has_valid_prefix && !name.is_empty() && is_label_word(name)
}

fn is_label_word(word: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    word.len() <= 63 && word.chars().all(is_allowed) && word.trim_matches(['-', '_', '.']) == word
}

fn is_dns_name(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_dns_label)
}

pub(crate) fn is_dns_label(part: &str) -> bool {
    let is_allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    !part.is_empty() && part.trim_matches('-') == part && part.bytes().all(is_allowed)
}

/// Drops the fields that are null, and refuses those that the schema does not have.
fn prune(value: &mut Value, schema: &Value, pointer: &str) -> Result<()> {
    let (named, any) = (schema.get("properties"), schema.get("additionalProperties"));
    match value {
        Value::Object(fields) if named.is_some() || any.is_some() => {
            for (field, value) in fields.iter_mut() {
                let pointer = format!("{pointer}/{field}");
                let Some(schema) = named.and_then(|named| named.get(field)).or(any) else {
                    let known = named.and_then(Value::as_object).into_iter().flatten();
                    let known: Vec<_> = known.map(|(field, _)| field.as_str()).collect();
                    bail!(
                        "unknown field {}; the fields there are {}",
                        dotted(&pointer),
                        known.join(", ")
                    );
                };
                prune(value, schema, &pointer)?;
            }
            fields.retain(|_, value| !value.is_null());
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                prune(item, &schema["items"], &format!("{pointer}/{index}"))?;
            }
        }
        _ => {}
    }
    Ok(())
}

fn dotted(pointer: &str) -> String {
    pointer.trim_start_matches('/').replace('/', ".")
}

#[cfg(test)]
mod tests {
    use kube_cel::cel::Program;

    use super::*;

    fn rules(schema: &Value) -> Vec<&str> {
        let inner: Vec<_> = match schema {
            Value::Object(fields) => fields.values().collect(),
            Value::Array(items) => items.iter().collect(),
            _ => Vec::new(),
        };
        let own = schema["x-kubernetes-validations"].as_array().into_iter().flatten();
        own.flat_map(|rule| rule["rule"].as_str())
            .chain(inner.into_iter().flat_map(rules))
            .collect()
    }

    /// A rule that does not compile here would refuse every manifest that has its field.
    #[test]
    fn every_rule_of_every_crd_compiles() {
        let all: Vec<_> = SCHEMAS.iter().flat_map(|(_, schema)| rules(&schema.fields)).collect();
        assert!(all.len() > 10);
        all.iter().for_each(|rule| assert!(Program::compile(rule).is_ok(), "{rule}"));
    }
}
