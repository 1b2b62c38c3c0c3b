//! Puts arguments in the query, the headers and the cookies.

use countersign_contract::binding::{HttpBinding, Location, Parameter, Style};
use http::header::COOKIE;
use http::{HeaderName, HeaderValue};
use serde_json::value::RawValue;

use super::reserved::stands_in_for;
use super::style::{self, Pair};
use super::{Reserved, body, percent, unsendable};
use crate::Error;
use crate::json::{self, Json, Members, Problem};
use crate::transport::Request;

const NOT_ONE_LINE: Problem = "goes in a header, so it may hold no line break or control character";

pub(super) fn add(
    request: &mut Request,
    binding: &HttpBinding,
    arguments: &Members<'_>,
    reserved: &Reserved,
) -> Result<(), Error> {
    let mut writer = ParameterWriter {
        binding,
        reserved,
        target: &mut request.target,
        lead: '?',
        cookies: String::new(),
    };
    if let Some(fixed) = binding.fixed_query.as_deref().filter(|fixed| !fixed.is_empty()) {
        percent::push(writer.next_in_query(), fixed, percent::LITERAL);
    }
    for parameter in &binding.parameters {
        let given = arguments.get(&parameter.argument);
        // A URL or a header has no way to say null, other than to say nothing.
        let Some(value) = given.filter(|value| !json::is_null(value)) else { continue };
        let refused = |problem| Error::argument(&parameter.argument, problem);
        match parameter.location {
            Location::Path => {}
            Location::Query => writer.query(parameter, value).map_err(refused)?,
            Location::Querystring => writer.querystring(parameter, value).map_err(refused)?,
            Location::Cookie => writer.cookie(parameter, value).map_err(refused)?,
            Location::Header => {
                if reserved.admits(Location::Header, &parameter.name).map_err(refused)? {
                    let name: HeaderName = parameter.name.parse().map_err(unsendable)?;
                    request.headers.push((name, header(parameter, value).map_err(refused)?));
                }
            }
        }
    }
    if !writer.cookies.is_empty() {
        request.headers.push((COOKIE, writer.cookies.try_into().map_err(unsendable)?));
    }
    Ok(())
}

fn header(parameter: &Parameter, value: &RawValue) -> Result<HeaderValue, Problem> {
    let mut text = String::new();
    style::inline(&mut text, &parameter.name, value, (parameter.style, parameter.explode), None)?;
    if parameter.style == Style::Json {
        // In JSON text these can only be the caller's layout.
        text.retain(|character| !matches!(character, '\n' | '\r'));
    }
    text.try_into().map_err(|_| NOT_ONE_LINE)
}

struct ParameterWriter<'a> {
    binding: &'a HttpBinding,
    reserved: &'a Reserved,
    target: &'a mut String,
    /// What goes before the next pair of the query.
    lead: char,
    cookies: String,
}

impl ParameterWriter<'_> {
    fn next_in_query(&mut self) -> &mut String {
        self.target.push(std::mem::replace(&mut self.lead, '&'));
        self.target
    }

    fn query(&mut self, parameter: &Parameter, value: &RawValue) -> Result<(), Problem> {
        let style = (parameter.style, parameter.explode);
        style::pairs(&parameter.name, value, style, &mut |pair| self.query_pair(parameter, &pair))
    }

    fn query_pair(&mut self, parameter: &Parameter, pair: &Pair<'_>) -> Result<(), Problem> {
        if self.admits(parameter, Location::Query, pair.name)? {
            let set =
                if parameter.allow_reserved { percent::RESERVED_IN_QUERY } else { percent::DATA };
            pair.write(self.next_in_query(), percent::DATA, set);
        }
        Ok(())
    }

    fn querystring(&mut self, parameter: &Parameter, value: &RawValue) -> Result<(), Problem> {
        let mut sink = |pair: Pair<'_>| self.query_pair(parameter, &pair);
        match Json::open(value)? {
            Json::Object(members) if parameter.style != Style::Json => {
                members.0.iter().try_for_each(|(name, member)| {
                    style::pairs(name, member, body::default_style(member), &mut sink)
                })
            }
            Json::Scalar(text) if parameter.style != Style::Json && text.contains('=') => {
                form_urlencoded::parse(text.as_bytes()).try_for_each(|(name, value)| {
                    sink(Pair { name: &name, values: &[value], delimiter: "" })
                })
            }
            _ => {
                let set = Some(percent::DATA);
                style::inline(self.next_in_query(), "", value, (parameter.style, false), set)
            }
        }
    }

    fn cookie(&mut self, parameter: &Parameter, value: &RawValue) -> Result<(), Problem> {
        style::pairs(&parameter.name, value, (parameter.style, parameter.explode), &mut |pair| {
            if !self.admits(parameter, Location::Cookie, pair.name)? {
                return Ok(());
            }
            if !self.cookies.is_empty() {
                self.cookies.push_str("; ");
            }
            if parameter.style != Style::Cookie {
                pair.write(&mut self.cookies, percent::DATA, percent::DATA);
                return Ok(());
            }
            let cookie = format!("{}={}", pair.name, pair.values.join(pair.delimiter));
            if pair.name.contains('=') || cookie.contains(|c: char| c == ';' || c.is_control()) {
                return Err("goes in a cookie, so it may hold no semicolon or control character");
            }
            self.cookies.push_str(&cookie);
            Ok(())
        })
    }

    /// An exploded object's keys become names, which must not stand in for another parameter:
    /// that one may be pinned, hidden or more narrowly checked.
    fn admits(&self, parameter: &Parameter, at: Location, name: &str) -> Result<bool, Problem> {
        let is_taken = |taken: &str| stands_in_for(name, taken);
        let mut others =
            self.binding.parameters.iter().filter(|p| p.location == at && p.name != parameter.name);
        let fixed = self.binding.fixed_query.as_deref().filter(|_| at == Location::Query);
        let mut fixed = form_urlencoded::parse(fixed.unwrap_or_default().as_bytes());
        if name != parameter.name
            && (others.any(|other| is_taken(&other.name)) || fixed.any(|(name, _)| is_taken(&name)))
        {
            return Err("has a key that is the name of another parameter");
        }
        self.reserved.admits(at, name)
    }
}
