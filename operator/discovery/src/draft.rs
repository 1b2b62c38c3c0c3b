//! What the three readers share: from what they found to a named and rated catalog.

use countersign_contract::{Binding, Catalog, Operation, Schema};
use serde_json::json;

use crate::error::Unsupported;
use crate::naming::{make_unique, snake_case};
use crate::rating::{Rules, Subject};
use crate::{Error, Options};

/// An operation before it is named and rated.
pub(crate) struct Draft {
    pub(crate) key: String,
    pub(crate) subject: Subject,
    pub(crate) tag: Option<String>,
    pub(crate) call: Result<Call, Unsupported>,
}

pub(crate) struct Call {
    pub(crate) input: Schema,
    pub(crate) output: Option<Schema>,
    pub(crate) binding: Binding,
}

/// The drafts' keys are unique.
pub(crate) fn finish(drafts: Vec<Draft>, options: &Options) -> Result<Catalog, Error> {
    if drafts.is_empty() {
        return Err(Error::Empty);
    }
    let rules = Rules::with(&options.words);
    let prefix = options.prefix.as_deref().unwrap_or_default();
    let operations = drafts.into_iter().map(|draft| draft.finish(prefix, &rules));
    let mut operations = operations.collect::<Result<Vec<_>, _>>()?;
    make_unique(&mut operations);
    Ok(Catalog::new(operations))
}

impl Draft {
    fn finish(self, prefix: &str, rules: &Rules) -> Result<Operation, Error> {
        let Self { key, subject, tag, call } = self;
        let (input_schema, output_schema, binding) = match call {
            Ok(Call { input, output, binding }) => (input, output, Ok(binding)),
            Err(Unsupported::BrokenFile { file, cause }) => {
                return Err(Error::ReadSibling { file, cause });
            }
            Err(why) => (Schema::new(json!({"type": "object"})), None, Err(why.to_string())),
        };
        let rating = rules.rate(&subject);
        Ok(Operation {
            name: snake_case(&format!("{prefix} {}", subject.name())),
            key,
            description: subject.description(),
            operation_id: subject.id,
            method: subject.method,
            path: subject.path,
            tag,
            risk: rating.risk,
            reasons: rating.reasons,
            requires_user_identity: rating.identity,
            root: rating.root,
            input_schema,
            output_schema,
            binding,
        })
    }
}
