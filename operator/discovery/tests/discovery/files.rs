//! Files as people save them, and descriptions in several files.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use countersign_contract::Catalog;
use countersign_discovery::{Kind, Options, bundle, from_files, from_path, kind_of};
use serde_json::json;

use crate::support::{accepts, gzip, read, refusal};

const SHOP: &str = include_str!("../data/shop.yaml");

#[test]
fn compression_byte_order_marks_and_line_ends_change_nothing() {
    let utf16: Vec<_> =
        format!("\u{feff}{SHOP}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let saved = [
        gzip(SHOP.as_bytes()),
        format!("\u{feff}{SHOP}").into(),
        SHOP.replace('\n', "\r\n").into(),
        format!("# Our API\n---\n{}", SHOP.trim_end()).into(),
        format!("{SHOP}---\n").into(),
        utf16,
    ];
    for bytes in saved {
        assert_eq!(read(bytes), read(SHOP));
    }
}

#[test]
fn yaml_scalars_and_merge_keys_read_as_the_clean_json_does() {
    let yaml = "
swagger: 2.0
x-shared: &shared {in: query, type: string, name: overridden}
paths:
  /a:
    get:
      parameters:
        - <<: *shared
          name: on
          enum: [NO, 0755, 1_000, 2024-01-31, 12:30]
      responses:
        200: {schema: {properties: {1: {type: integer}, y: {}}}}
";
    let values = ["NO", "0755", "1_000", "2024-01-31", "12:30"];
    let parameter = json!({"in": "query", "type": "string", "name": "on", "enum": values});
    let reply = json!({"schema": {"properties": {"1": {"type": "integer"}, "y": {}}}});
    let operation = json!({"parameters": [parameter], "responses": {"200": reply}});
    assert_eq!(
        read(yaml),
        read(json!({"swagger": "2.0", "paths": {"/a": {"get": operation}}}).to_string())
    );
}

#[test]
fn a_path_that_is_written_twice_keeps_both_operations() {
    assert_eq!(
        read("openapi: 3.1.0\npaths:\n  /a: {get: {}}\n  /a: {put: {}}\n").operations().len(),
        2
    );
}

#[test]
fn what_is_no_whole_description_is_refused_with_its_cause() {
    let packed = gzip(SHOP.as_bytes());
    let cut_yaml = &SHOP[..SHOP.find("    Buyer:").unwrap() - 1];
    let cases: [(&[u8], &str); 11] = [
        (b"", "holds no operation"),
        (b"openapi: 3.0.0\npaths: {}\n", "holds no operation"),
        (b"<!doctype html><title>Docs</title>", "not a page that shows it"),
        (b"kind: Pod\n", "not an OpenAPI"),
        (b"openapi: 4.0.0\n", "version 4.0.0"),
        (br#"{"openapi": "3.0.0", "paths": {"/a": {"get": {}}"#, "not valid JSON"),
        (b"openapi: 3.0.0\npaths: [\n", "not valid YAML"),
        (b"openapi: 3.0.0\n---\nopenapi: 3.0.0\n", "several documents"),
        (b"openapi: caf\xe9\n", "save it as UTF-8"),
        (&packed[..packed.len() / 2], "cut short"),
        (cut_yaml.as_bytes(), "cut short"),
    ];
    for (bytes, cause) in cases {
        let message = refusal(bytes);
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
fn each_kind_is_recognised() {
    let cases = [
        (SHOP, Kind::OpenApi),
        ("\"openapi\": \"3.0.0\"", Kind::OpenApi),
        (r#"{"jsonrpc": "2.0", "result": {"tools": []}}"#, Kind::Mcp),
        ("# Ours\n\"The root\"\ntype Query { a: Int }", Kind::Graphql),
        (r#"{"data": {"__schema": {"types": []}}}"#, Kind::Graphql),
    ];
    for (text, kind) in cases {
        assert_eq!(kind_of(text.as_bytes()).unwrap(), kind, "{text}");
    }
}

const ROOT: &str = "
openapi: 3.1.0
paths:
  /pets: {$ref: 'paths/pets.yaml'}
  /ping: {get: {x-sample: {$ref: 'sample.txt'}}}
components: {schemas: {Name: {type: string}}}
";
const PETS: &str =
    "post: {requestBody: {content: {application/json: {schema: {$ref: '../pet.json#/Pet'}}}}}";
const PET: &str = r##"{"Pet": {"properties": {"name": {"$ref": "api.yaml#/components/schemas/Name"}, "mother": {"$ref": "#/Pet"}}}}"##;

fn discover_in(folder: &Path, files: &[(&str, &str)]) -> Result<Catalog, String> {
    for (name, text) in files {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().expect("a folder")).expect("a folder");
        fs::write(path, text).expect("a file");
    }
    from_path(&folder.join(files[0].0), &Options::default()).map_err(|error| error.to_string())
}

#[test]
fn siblings_resolve_from_the_file_that_names_them_on_disk_and_in_a_config_map() {
    let folder = tempfile::tempdir().unwrap();
    let files =
        [("api.yaml", ROOT), ("paths/pets.yaml", PETS), ("pet.json", PET), ("sample.txt", "a: [")];
    let catalog = discover_in(folder.path(), &files).unwrap();
    let input = &catalog.by_name("post_pets").unwrap().input_schema();
    assert!(accepts(input, json!({"mother": {"mother": {"name": "Ada"}}})));
    assert!(!accepts(input, json!({"mother": {"mother": {"name": 1}}})));

    let mut keys: BTreeMap<_, _> = bundle(&folder.path().join("api.yaml")).unwrap();
    assert!(keys.contains_key("paths__pets.yaml"));
    keys.insert("api.yaml.gz".into(), gzip(ROOT.as_bytes()));
    assert_eq!(from_files("api.yaml.gz", &keys, &Options::default()).unwrap(), catalog);
}

#[test]
fn a_missing_sibling_costs_its_operations_and_a_broken_one_the_description() {
    let folder = tempfile::tempdir().unwrap();
    let catalog =
        discover_in(folder.path(), &[("api.yaml", ROOT), ("paths/pets.yaml", PETS)]).unwrap();
    assert!(catalog.by_name("post_pets").unwrap().unsupported().unwrap().contains("pet.json"));
    assert_eq!(catalog.by_name("get_ping").unwrap().unsupported(), None);
    let refused = discover_in(folder.path(), &[("api.yaml", ROOT), ("pet.json", &PET[..40])]);
    assert!(refused.unwrap_err().contains("needs the file pet.json"));
}

#[cfg(unix)]
#[test]
fn no_reference_leaves_the_descriptions_folder() {
    let folder = tempfile::tempdir().unwrap();
    let private = folder.path().join("private.yaml");
    fs::write(&private, "summary: Private").unwrap();
    fs::create_dir(folder.path().join("api")).unwrap();
    std::os::unix::fs::symlink(&private, folder.path().join("api/link.yaml")).unwrap();
    let absolute = private.to_str().unwrap();
    let escapes = [
        "../private.yaml",
        "a/..%2F..%2Fprivate.yaml",
        "link.yaml",
        absolute,
        &format!("file://{absolute}"),
    ];
    for reference in escapes {
        let root = json!({"openapi": "3.0.0", "paths": {"/a": {"get": {"$ref": reference}}}});
        let catalog = discover_in(folder.path(), &[("api/api.json", &root.to_string())]).unwrap();
        assert!(catalog.operations()[0].unsupported().is_some(), "{reference}");
    }
}
