//! The committed CRDs are generated from the types.

use std::fs;
use std::path::Path;

use countersign_api::resources::definitions_as_yaml;

#[test]
fn the_committed_crds_match_the_types() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../crds");
    for (plural, yaml) in definitions_as_yaml() {
        let file = directory.join(format!("{plural}.yaml"));
        if std::env::var_os("UPDATE_CRDS").is_some() {
            fs::write(&file, &yaml).unwrap();
        }
        assert!(
            fs::read_to_string(&file).is_ok_and(|committed| committed == yaml),
            "crds/{plural}.yaml is stale; run UPDATE_CRDS=1 cargo test -p countersign-api"
        );
    }
}
