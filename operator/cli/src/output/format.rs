//! Output for programs.

use std::borrow::Cow;
use std::io::{self, IsTerminal, Write};

use anyhow::Result;
use countersign_contract::visible;
use serde::Serialize;

use super::streams::{print, print_bytes};

const BUFFER_BYTES: usize = 64 << 10;

#[derive(clap::Args, Clone, Copy, Debug)]
pub(crate) struct Output {
    /// How to print the result
    #[arg(short = 'o', long = "output", value_enum, default_value_t, value_name = "FORMAT")]
    format: Format,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, Default)]
enum Format {
    #[default]
    #[value(alias = "text")]
    Table,
    Json,
    Yaml,
}

impl Output {
    pub(crate) fn is_yaml(self) -> bool {
        matches!(self.format, Format::Yaml)
    }

    /// Prints `result` for a program, or calls `for_people`.
    pub(crate) fn print(self, result: &impl Serialize, for_people: impl FnOnce()) -> Result<()> {
        match self.format {
            Format::Table => for_people(),
            Format::Json => print_json(result)?,
            Format::Yaml => print_yaml(result)?,
        }
        Ok(())
    }
}

/// As it goes: a listing whose operations share a schema is far larger than what it is made from.
pub(crate) fn print_json(value: &impl Serialize) -> Result<()> {
    let mut buffer = JsonBuffer(Vec::new());
    serde_json::to_writer_pretty(&mut buffer, value)?;
    buffer.write_all(b"\n")?;
    Ok(buffer.flush()?)
}

/// Not a `BufWriter`, which does not promise to keep a character's bytes together. serde_json
/// writes only whole characters.
struct JsonBuffer(Vec<u8>);

impl Write for JsonBuffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.extend(bytes);
        if self.0.len() >= BUFFER_BYTES {
            self.flush()?;
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        let json = String::from_utf8(std::mem::take(&mut self.0)).map_err(io::Error::other)?;
        print_bytes(escape_hidden(json).as_bytes());
        Ok(())
    }
}

pub(crate) fn print_json_line(value: &impl Serialize) -> Result<()> {
    print_bytes((escape_hidden(serde_json::to_string(value)?) + "\n").as_bytes());
    Ok(())
}

pub(crate) fn print_yaml(value: &impl Serialize) -> Result<()> {
    match io::stdout().is_terminal() {
        true => print(&yaml(value)?),
        false => print_bytes(yaml(value)?.as_bytes()),
    }
    Ok(())
}

/// The same JSON value, safe on a terminal.
fn escape_hidden(json: String) -> String {
    let is_hidden = |text: &str| matches!(visible(text), Cow::Owned(_));
    if !is_hidden(&json) {
        return json;
    }
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        if is_hidden(character.encode_utf8(&mut [0; 4])) {
            let units = character.encode_utf16(&mut [0; 2]).to_vec();
            escaped.extend(units.iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// With sorted keys and no folded lines, so that a small change is a small diff.
pub(crate) fn yaml(value: &impl Serialize) -> Result<String> {
    let options = serde_saphyr::ser_options! { folded_wrap_chars: usize::MAX };
    Ok(serde_saphyr::to_string_with_options(&serde_json::to_value(value)?, options)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hidden_characters_are_escaped_without_changing_the_value() {
        let text = "é\u{9b}2J\u{202e}\u{e0041}";
        let escaped = escape_hidden(serde_json::to_string(text).unwrap());
        assert_eq!(escaped, r#""é\u009b2J\u202e\udb40\udc41""#);
        assert_eq!(serde_json::from_str::<String>(&escaped).unwrap(), text);
    }
}
