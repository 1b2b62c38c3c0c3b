//! `tools/list`, serialised once for each state of the restrictions.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use countersign_contract::config::{Restrictions, Surface};
use countersign_contract::{Risk, Schema, Snapshot};
use serde::Serialize;
use serde_json::Value;

use crate::executor::Executor;
use crate::{gateway, lock};

#[derive(Default)]
pub(super) struct ToolList(Mutex<Option<(Arc<Restrictions>, Bytes)>>);

#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Entry<'a> {
    Packaged { name: &'a str, description: &'a str, input_schema: &'a Schema, annotations: Hints },
    Gateway(&'a Value),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Hints {
    read_only_hint: bool,
    destructive_hint: bool,
    idempotent_hint: bool,
}

impl ToolList {
    /// The JSON array.
    pub(super) fn json(&self, executor: &Executor) -> Bytes {
        let restrictions = executor.restrictions().current();
        let mut cached = lock(&self.0);
        cached.take_if(|(made_for, _)| !Arc::ptr_eq(made_for, &restrictions));
        let (_, json) = cached.get_or_insert_with(|| {
            let json = serialise(executor, &restrictions);
            (restrictions, json)
        });
        json.clone()
    }
}

/// Whether a tool is listed, and may be called, under its own name.
pub(super) fn is_direct(executor: &Executor, tool: &Snapshot) -> bool {
    !is_catalog(executor) && !tool.needs_gateway()
}

/// Whether the gateway's tools are listed and may be called.
pub(super) fn has_gateway(executor: &Executor) -> bool {
    is_catalog(executor) || executor.has_gateway_policies()
}

fn is_catalog(executor: &Executor) -> bool {
    executor.config().serving.surface == Some(Surface::Catalog)
}

fn serialise(executor: &Executor, restrictions: &Restrictions) -> Bytes {
    let tools = executor.tools().iter();
    let direct = tools.filter(|tool| restrictions.allows(tool) && is_direct(executor, tool));
    let packaged = direct.map(|tool| Entry::Packaged {
        name: &tool.name,
        description: &tool.description,
        input_schema: &tool.input_schema,
        annotations: Hints {
            read_only_hint: tool.risk == Risk::Read,
            destructive_hint: tool.risk == Risk::Destructive,
            idempotent_hint: tool.risk == Risk::Read,
        },
    });
    let gateway = if has_gateway(executor) { gateway::tools() } else { Vec::new() };
    let entries: Vec<_> = packaged.chain(gateway.iter().map(Entry::Gateway)).collect();
    // Growing the buffer step by step would leave several times its size resident.
    let mut json = Vec::with_capacity(entries.iter().map(Entry::rough_length).sum());
    serde_json::to_writer(&mut json, &entries).expect("a tool list serialises");
    json.into()
}

impl Entry<'_> {
    fn rough_length(&self) -> usize {
        match self {
            Self::Packaged { description, input_schema, .. } => {
                description.len() + input_schema.as_str().len() + 256
            }
            Self::Gateway(_) => 0,
        }
    }
}
