//! Path, query, header and cookie parameters.

use std::collections::{BTreeMap, BTreeSet};

use countersign_contract::binding::{Encoding, Location, Parameter, Style};

use super::arguments::Arguments;
use super::route::Route;
use super::{Found, Reader, media};
use crate::document::{Document, Node};
use crate::error::Unsupported;
use crate::rating::is_reserved_header;
use crate::schema::{Edge, Shape};

/// The parameters that a description's security schemes name, in lower case.
pub(super) struct Credentials(BTreeSet<(Location, String)>);

impl Credentials {
    pub(super) fn of(document: &Document) -> Self {
        let schemes = document.components(["/components/securitySchemes", "/securityDefinitions"]);
        let carrier = |scheme: &Node| Some((location_of(scheme)?, name_of(scheme)?.to_lowercase()));
        Self(schemes.filter_map(carrier).collect())
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &String> {
        self.0.iter().map(|(_, name)| name)
    }

    fn include(&self, location: Location, name: &str) -> bool {
        self.0.contains(&(location, name.to_lowercase()))
            || (location == Location::Header && is_reserved_header(name))
    }
}

pub(super) type Declared<'d> = BTreeMap<(Location, String), &'d Node>;

/// A parameter where it really goes. `declared` is absent for one that only the path mentions.
struct Placed<'d> {
    location: Location,
    name: String,
    declared: Option<&'d Node>,
}

impl<'d> Reader<'d> {
    /// The path's and the operation's, which win, sorted by place and name.
    pub(super) fn parameters_of(
        &self,
        found: &Found<'d>,
        operation: &'d Node,
    ) -> Result<Vec<&'d Node>, Unsupported> {
        let mut parameters = BTreeMap::new();
        for holder in [found.items[1], found.items[0], operation] {
            let Some(listed) = holder.get("parameters") else { continue };
            for parameter in self.document.resolve(listed)?.items() {
                let parameter = self.document.resolve(parameter)?;
                let place = parameter.text("in").unwrap_or_default().to_ascii_lowercase();
                let name = match (place.as_str(), name_of(parameter)) {
                    ("body", _) => String::new(),
                    ("header", Some(name)) => name.to_ascii_lowercase(),
                    ("formdata", Some(name)) => name,
                    (_, Some(name)) if location_of(parameter).is_some() => name,
                    (_, Some(name)) => {
                        let why = format!(
                            "its parameter {name:?} is in {place:?}, which is no part of a request"
                        );
                        return Err(Unsupported::Malformed(why));
                    }
                    (_, None) if parameter.is("required") => {
                        return Err(Unsupported::Malformed(
                            "a required parameter has no name".into(),
                        ));
                    }
                    (_, None) => continue,
                };
                parameters.insert((place, name), parameter);
                Unsupported::if_too_many(parameters.len(), "parameters")?;
            }
        }
        Ok(parameters.into_values().collect())
    }

    pub(super) fn bind_parameters(
        &mut self,
        parameters: &[&'d Node],
        route: &Route,
        arguments: &mut Arguments<'d>,
    ) -> Result<Vec<Parameter>, Unsupported> {
        let mut bound = Vec::new();
        for Placed { location, name, declared } in place(parameters, route) {
            if self.credentials.include(location, &name) {
                continue;
            }
            let (edge, style, explode) = match declared {
                Some(declared) => self.serialization(declared, location)?,
                None => {
                    let text = self.requests.add(Shape::default().with_data("type", "string"));
                    (text, default_style(location), false)
                }
            };
            let required = location == Location::Path || declared.is_none_or(|p| p.is("required"));
            let allow_reserved = match location {
                Location::Query => declared.is_some_and(|declared| declared.is("allowReserved")),
                // With nothing to bound it, a value with slashes could name any other operation.
                Location::Path => {
                    route.variables[&name] && self.requests.get(edge.id)?.has("pattern")
                }
                _ => false,
            };
            let argument = arguments.add(&name, word_for(location), edge, required);
            bound.push(Parameter { argument, name, location, style, explode, allow_reserved });
        }
        bound.sort_by(|a, b| a.argument.cmp(&b.argument));
        Ok(bound)
    }

    fn serialization(
        &mut self,
        parameter: &'d Node,
        location: Location,
    ) -> Result<(Edge<'d>, Style, bool), Unsupported> {
        let content = parameter.members("content").iter();
        let (schema, (style, explode)) = match content
            .min_by_key(|(name, _)| media::preference(name))
        {
            Some((media_type, content)) => {
                let style = match media::encoding_of(media_type) {
                    Encoding::Json => (Style::Json, false),
                    _ => style_of(parameter, location),
                };
                (self.document.resolve(content)?.get("schema"), style)
            }
            // A Swagger parameter is its own schema.
            None => (parameter.get("schema").or(Some(parameter)), self.style(parameter, location)),
        };
        Ok((self.requests.edge(schema).described_by(parameter), style, explode))
    }

    pub(super) fn style(&self, parameter: &Node, location: Location) -> (Style, bool) {
        if !self.is_swagger || parameter.text("type") != Some("array") {
            return style_of(parameter, location);
        }
        match parameter.text("collectionFormat") {
            Some("ssv") => (Style::SpaceDelimited, false),
            Some("tsv") => (Style::TabDelimited, false),
            Some("pipes") => (Style::PipeDelimited, false),
            format => (default_style(location), format == Some("multi")),
        }
    }
}

/// Path parameters come first, so that they keep their names in a clash.
fn place<'d>(parameters: &[&'d Node], route: &Route) -> Vec<Placed<'d>> {
    let declared = declared(parameters);
    let in_path = |name: &String| declared.get(&(Location::Path, name.clone())).copied();
    let mut placed = BTreeMap::new();
    for name in route.variables.keys() {
        placed.insert((Location::Path, name.clone()), in_path(name));
    }
    for (name, variable) in &route.query_variables {
        placed.insert((Location::Query, name.clone()), in_path(variable));
    }
    for ((location, name), parameter) in &declared {
        if *location != Location::Path && !(*location == Location::Query && route.fixes(name)) {
            placed.insert((*location, name.clone()), Some(*parameter));
        }
    }
    let placed = placed.into_iter();
    placed.map(|((location, name), declared)| Placed { location, name, declared }).collect()
}

pub(super) fn declared<'d>(parameters: &[&'d Node]) -> Declared<'d> {
    let key = |parameter| location_of(parameter).zip(name_of(parameter));
    parameters.iter().filter_map(|parameter| Some((key(parameter)?, *parameter))).collect()
}

/// How the path's parameters for a user are described, as far as the identity rules read.
pub(super) fn path_notes(parameters: &[&Node]) -> Vec<String> {
    const LENGTH: usize = 300;
    let users = declared(parameters).into_iter().filter(|((location, name), _)| {
        *location == Location::Path && name.to_lowercase().contains("user")
    });
    let notes = users.filter_map(|(_, parameter)| parameter.text("description"));
    notes.map(|note| note.chars().take(LENGTH).collect()).collect()
}

pub(super) fn name_of(parameter: &Node) -> Option<String> {
    parameter.get("name")?.spelling().filter(|name| !name.is_empty())
}

const LOCATIONS: [Location; 5] =
    [Location::Path, Location::Query, Location::Querystring, Location::Header, Location::Cookie];

fn location_of(parameter: &Node) -> Option<Location> {
    let word = parameter.text("in")?;
    LOCATIONS.into_iter().find(|location| word_for(*location).eq_ignore_ascii_case(word))
}

fn word_for(location: Location) -> &'static str {
    match location {
        Location::Path => "path",
        Location::Query => "query",
        Location::Querystring => "querystring",
        Location::Header => "header",
        Location::Cookie => "cookie",
    }
}

fn default_style(location: Location) -> Style {
    match location {
        Location::Path | Location::Header => Style::Simple,
        Location::Query | Location::Querystring | Location::Cookie => Style::Form,
    }
}

/// A style that its place does not have is a slip, and the default stands.
pub(super) fn style_of(parameter: &Node, location: Location) -> (Style, bool) {
    let style = match (location, parameter.text("style").unwrap_or_default()) {
        (Location::Path, "label") => Style::Label,
        (Location::Path, "matrix") => Style::Matrix,
        (Location::Query, "spaceDelimited") => Style::SpaceDelimited,
        (Location::Query, "pipeDelimited") => Style::PipeDelimited,
        (Location::Query, "deepObject") => return (Style::DeepObject, true),
        (Location::Cookie, "cookie") => Style::Cookie,
        _ => default_style(location),
    };
    (style, parameter.flag("explode").unwrap_or(matches!(style, Style::Form | Style::Cookie)))
}
