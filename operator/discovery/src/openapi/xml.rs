//! An XML body is one text argument. This writes an outline of it, for the argument's description.

use std::collections::BTreeMap;

use super::Reader;
use crate::document::Node;

const MAX_DEPTH: usize = 8;
/// Elements past this size are left out, and the outline says so.
const MAX_BYTES: usize = 6_000;
const MAX_CHOICES: usize = 8;

/// A schema with all that it extends, the most specific first.
struct Element<'d>(Vec<&'d Node>);

impl<'d> Element<'d> {
    fn get(&self, key: &str) -> Option<&'d Node> {
        self.0.iter().find_map(|schema| schema.get(key))
    }

    fn xml(&self, key: &str) -> Option<&'d str> {
        self.0.iter().find_map(|schema| schema.get("xml")?.text(key))
    }

    /// By its flag, or by the `nodeType` that OpenAPI 3.2 has for it.
    fn is(&self, flag: &str, node_type: &str) -> bool {
        self.0.iter().filter_map(|schema| schema.get("xml")).any(|xml| xml.is(flag))
            || self.xml("nodeType") == Some(node_type)
    }

    fn name(&self, otherwise: &str) -> String {
        let name = self.xml("name").unwrap_or(otherwise);
        self.xml("prefix")
            .map_or_else(|| format!("{name:.80}"), |prefix| format!("{prefix:.80}:{name:.80}"))
    }

    fn requires(&self, field: &str) -> bool {
        self.0
            .iter()
            .flat_map(|schema| schema.list("required"))
            .any(|name| name.as_str() == Some(field))
    }

    /// What stands for its text.
    fn placeholder(&self) -> String {
        let choices = self.get("enum").map_or(&[][..], Node::items);
        if (1..=MAX_CHOICES).contains(&choices.len()) {
            let choices: Vec<_> = choices.iter().filter_map(Node::spelling).collect();
            return format!("{:.200}", choices.join("|"));
        }
        let kind = self.get("format").or(self.get("type")).and_then(Node::as_str);
        format!("{:.80}", kind.unwrap_or("text"))
    }
}

impl<'d> Reader<'d> {
    /// Nothing, for a schema that names no element.
    pub(super) fn xml_outline(&self, schema: &'d Node) -> Option<String> {
        let root = self.element(schema);
        root.get("properties").or(root.get("items"))?;
        // The specification names the root after its component.
        let component = schema.text("$ref").and_then(|path| path.rsplit('/').next());
        let mut outline = String::new();
        self.write_element(&mut outline, &root, component.unwrap_or("root"), "", &mut Vec::new());
        if outline.len() > MAX_BYTES {
            outline += "<!-- further elements are not shown -->\n";
        }
        Some(format!("An XML document of this shape:\n\n```xml\n{outline}```"))
    }

    fn element(&self, schema: &'d Node) -> Element<'d> {
        Element(self.requests.family(&[schema]).unwrap_or_default())
    }

    fn write_element(
        &self,
        out: &mut String,
        element: &Element<'d>,
        field: &str,
        note: &str,
        trail: &mut Vec<Option<*const Node>>,
    ) {
        let identity = element.get("properties").or(element.get("items")).map(std::ptr::from_ref);
        let is_cut = identity.is_some() && (trail.len() == MAX_DEPTH || trail.contains(&identity));
        let items = element.get("items").filter(|_| !is_cut).map(|items| self.element(items));
        let is_wrapped = trail.is_empty() || element.is("wrapped", "element");
        if let Some(item) = items.as_ref().filter(|item| !is_wrapped && item.get("items").is_none())
        {
            return self.write_element(out, item, field, " <!-- repeats -->", trail);
        }
        let (indent, name) = ("  ".repeat(trail.len()), element.name(field));
        let (attributes, children) = self.fields(element, is_cut);
        *out += &format!("{indent}<{name}");
        if let Some(namespace) = element.xml("namespace") {
            let prefix = element.xml("prefix").map(|prefix| format!(":{prefix:.80}"));
            *out += &format!(" xmlns{}=\"{namespace:.200}\"", prefix.unwrap_or_default());
        }
        for (field, attribute) in attributes {
            if out.len() <= MAX_BYTES {
                *out += &format!(" {}=\"{}\"", attribute.name(field), attribute.placeholder());
            }
        }
        if items.is_none() && children.is_empty() {
            let text = if is_cut { "…".to_owned() } else { element.placeholder() };
            return *out += &format!(">{text}</{name}>{note}\n");
        }
        *out += &format!(">{note}\n");
        trail.push(identity);
        if let Some(item) = &items {
            self.write_element(out, item, field, " <!-- repeats -->", trail);
        }
        for (field, child) in children {
            if out.len() <= MAX_BYTES {
                let note = if element.requires(field) { " <!-- required -->" } else { "" };
                self.write_element(out, &child, field, note, trail);
            }
        }
        trail.pop();
        *out += &format!("{indent}</{name}>\n");
    }

    /// Its attributes and its child elements, without those that only a reply has.
    fn fields(&self, element: &Element<'d>, is_cut: bool) -> (Fields<'d>, Fields<'d>) {
        let members = element.0.iter().rev().flat_map(|schema| schema.members("properties"));
        let members: BTreeMap<_, _> = (members.take(if is_cut { 0 } else { MAX_BYTES / 8 }))
            .map(|(name, schema)| (&**name, self.element(schema)))
            .collect();
        let is_sent = |(_, field): &(_, Element<'_>)| !field.0.iter().any(|one| one.is("readOnly"));
        members
            .into_iter()
            .filter(is_sent)
            .partition(|(_, field)| field.is("attribute", "attribute"))
    }
}

type Fields<'d> = Vec<(&'d str, Element<'d>)>;
