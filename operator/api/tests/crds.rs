//! The committed CRDs are generated from the types.

use std::fs;
use std::path::Path;

use countersign_api::resources::definitions_as_yaml;

/// A chart can only read files of its own.
const DIRECTORIES: [&str; 2] = ["crds", "charts/countersign/definitions"];

#[test]
fn the_committed_crds_match_the_types() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    for (plural, yaml) in definitions_as_yaml() {
        for file in DIRECTORIES.map(|directory| format!("{directory}/{plural}.yaml")) {
            if std::env::var_os("UPDATE_CRDS").is_some() {
                fs::write(root.join(&file), &yaml).unwrap();
            }
            assert!(
                fs::read_to_string(root.join(&file)).is_ok_and(|committed| committed == yaml),
                "{file} is stale; run UPDATE_CRDS=1 cargo test -p countersign-api"
            );
        }
    }
}
