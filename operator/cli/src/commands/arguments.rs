//! Parsers for the values of flags that several commands have.

/// Parses an argument such as `--secret gitea=acme-token`.
pub(super) fn pair<V: std::str::FromStr<Err: ToString>>(text: &str) -> Result<(String, V), String> {
    let (key, value) = text
        .split_once('=')
        .filter(|(key, _)| !key.is_empty())
        .ok_or("expected a name, then `=`, then a value")?;
    Ok((key.to_owned(), value.parse().map_err(|error: V::Err| error.to_string())?))
}

/// Parses an argument by the name that a manifest gives it.
pub(super) fn as_in_manifest<T: serde::de::DeserializeOwned>(
    text: &str,
) -> Result<T, serde_json::Error> {
    serde_json::from_value(text.into())
}
