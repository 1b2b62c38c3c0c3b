//! Records for people, programs and spreadsheets.

use anyhow::Result;
use countersign_api::ledger::Ledger;
use countersign_api::resources::{Entry, Product};
use countersign_console::wording;
use countersign_contract::visible;
use serde_json::{Value, json};

use crate::output::Table;

const COLUMNS: [&str; 10] = [
    "time",
    "action",
    "kind",
    "subject",
    "actor",
    "via",
    "applier",
    "fingerprint",
    "digest",
    "details",
];
const FORMULA_STARTS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];

/// Without the compressed snapshot.
pub(super) fn readable(entry: &Entry) -> Value {
    let mut json = json!(entry);
    json.get_mut("approved").and_then(|approved| approved.as_object_mut()?.remove("snapshot"));
    json
}

pub(super) fn table(entries: &[&Entry], history: &Ledger, product: Option<&Product>) -> Table<5> {
    let mut table = Table::new(["TIME", "ACTION", "SUBJECT", "ACTOR", "DETAILS"]);
    for entry @ Entry { time, action, subject, actor, .. } in entries {
        let (actor, details) = (wording::actor(actor, product), details(entry, history));
        table.row([&format!("{time:.0}"), &action.to_string(), subject, &actor, &details]);
    }
    table
}

pub(super) fn csv(entries: &[&Entry], history: &Ledger) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(COLUMNS)?;
    for entry in entries {
        let (fields, details) = (json!(entry), details(entry, history));
        let cell = |column| match column {
            "details" => Some(details.as_str()),
            "actor" => fields["actor"]["name"].as_str(),
            "via" | "applier" => fields["actor"][column].as_str(),
            _ => fields[column].as_str(),
        };
        writer.write_record(COLUMNS.map(|column| inert(cell(column).unwrap_or_default())))?;
    }
    Ok(writer.into_inner()?)
}

fn details(entry: &Entry, history: &Ledger) -> String {
    let details = &entry.details;
    let named = [
        details.version.as_deref().or(details.package.as_deref()),
        details.risk.map(|risk| risk.as_str()),
        details.reason.as_deref(),
        wording::remark(entry, history),
    ];
    let changes = details.changes.iter().map(|change| change.message.as_str());
    named.into_iter().flatten().chain(changes).collect::<Vec<_>>().join("; ")
}

/// A spreadsheet runs a cell that starts like a formula. One that is set to another separator than
/// the comma also starts a cell after each of those, and after each line.
fn inert(cell: &str) -> String {
    let guard = |piece: &str| match piece.trim_start().starts_with(FORMULA_STARTS) {
        true => format!("'{piece}"),
        false => piece.to_owned(),
    };
    visible(cell).split_inclusive([';', '\t', '\n']).map(guard).collect()
}
