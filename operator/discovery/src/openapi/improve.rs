//! The [improvements](crate::improve) that need more of the description than a plain call holds:
//! a reply's headers, an open body, and the shape of an XML body.

use std::collections::BTreeSet;

use countersign_contract::binding::{Encoding, OpenBody};
use countersign_contract::schema::visit;
use countersign_contract::{Binding, Schema};
use serde_json::{Value, json};

use super::offer::Offer;
use super::{Reader, media};
use crate::document::Node;
use crate::draft::Call;
use crate::improve::describe;
use crate::schema::{Edge, Part, Shape, says_nothing};

/// Rules on a body's keys, which would not hold the same among the other arguments.
const KEY_RULES: [&str; 4] =
    ["maxProperties", "patternProperties", "propertyNames", "unevaluatedProperties"];

impl<'d> Reader<'d> {
    pub(super) fn improved(
        &mut self,
        mut call: Call,
        offer: Option<&Offer<'d>>,
        reply_headers: BTreeSet<String>,
    ) -> Call {
        let Binding::Http(binding) = &mut call.binding else { return call };
        binding.reply_headers = reply_headers;
        let Some((body, offer)) = binding.body.as_mut().zip(offer) else { return call };
        let is_xml =
            body.encoding == Encoding::Text && media::essence(&body.media_type).ends_with("xml");
        let input = match &body.argument {
            None => self.open_body(offer, &call.input).map(|(open, input)| {
                body.open = Some(open);
                input
            }),
            Some(argument) if is_xml => self.with_xml_shape(offer, &call.input, argument),
            Some(_) => None,
        };
        call.input = input.map_or(call.input, Schema::new);
        call
    }

    fn with_xml_shape(&self, offer: &Offer<'d>, input: &Schema, argument: &str) -> Option<Value> {
        let outline = self.xml_outline(offer.written?)?;
        let mut input = input.to_value();
        describe(input["properties"][argument].as_object_mut()?, &outline);
        Some(input)
    }

    /// A body is open only where the description says so. Most that are silent are not meant to be.
    fn open_body(&mut self, offer: &Offer<'d>, input: &Schema) -> Option<(OpenBody, Value)> {
        let shape = self.requests.get(offer.schema.id).ok()?;
        let family = self.requests.family(&[offer.written?]).ok()?;
        let mut said = family.iter().filter_map(|schema| schema.get("additionalProperties"));
        let is_open = shape.one("additionalProperties").is_some()
            || (!shape.has("additionalProperties")
                && said.any(|rule| {
                    matches!(rule, Node::Bool(_) | Node::Map(_)) && says_nothing(rule)
                }));
        if !is_open || KEY_RULES.iter().any(|rule| shape.has(rule)) {
            return None;
        }
        let mut input = input.to_value();
        input["additionalProperties"] = match shape.one("additionalProperties") {
            Some(values) => self.extra_values(values, &mut input)?,
            None => true.into(),
        };
        let declared = family.iter().flat_map(|schema| schema.members("properties"));
        let is_sent = |name: &str| shape.properties().is_some_and(|sent| sent.contains_key(name));
        let read_only = declared.map(|(name, _)| name.to_string()).filter(|name| !is_sent(name));
        let withheld = read_only.chain(self.credentials.names().cloned()).collect();
        Some((OpenBody { withheld }, input))
    }

    /// The schema of an extra field. The definitions that it needs are added to `input`.
    fn extra_values(&mut self, values: Edge<'d>, input: &mut Value) -> Option<Value> {
        let holder = Shape::default().with("additionalProperties", Part::One(values));
        let mut holder = self.requests.input(holder).ok()?.to_value();
        // No other definition has a dot in its name.
        visit(&mut holder, &mut |keywords| {
            if let Some(Value::String(reference)) = keywords.get_mut("$ref") {
                reference.push_str(".extra");
            }
        });
        for (name, definition) in holder["$defs"].as_object().into_iter().flatten() {
            input["$defs"][format!("{name}.extra")] = json!(definition);
        }
        Some(holder["additionalProperties"].take())
    }
}
