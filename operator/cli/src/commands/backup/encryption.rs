//! A backup's file: its contents as JSON, compressed with zstd, encrypted with age.

use std::io::{Read, Write};
use std::path::Path;

use age::{DecryptError, Decryptor, Encryptor, Identity, IdentityFile, Recipient, pq, x25519};
use anyhow::{Context, Result, anyhow, bail, ensure};
use countersign_contract::archive::{self, Archived};

use super::contents::Contents;
use crate::files;
use crate::output::prompt;

/// age sizes scrypt by the machine, so a slow one could refuse what a fast one wrote. This takes
/// 256 MiB.
const WORK_FACTOR: u8 = 18;
const MAX_WORK_FACTOR: u8 = 22;

pub(super) fn encryptor(recipients: &[String]) -> Result<Encryptor> {
    if !recipients.is_empty() {
        let keys: Vec<_> = recipients.iter().map(|key| recipient(key)).collect::<Result<_>>()?;
        return Ok(Encryptor::with_recipients(keys.iter().map(Box::as_ref))?);
    }
    let passphrase = prompt::passphrase("Passphrase for the backup")?;
    ensure!(passphrase == prompt::passphrase("The same again")?, "the passphrases differ");
    let mut recipient = age::scrypt::Recipient::new(passphrase.into());
    recipient.set_work_factor(WORK_FACTOR);
    Ok(Encryptor::with_recipients([&recipient as _].into_iter())?)
}

#[expect(deprecated, reason = "age-keygen still makes X25519 keys unless told otherwise")]
fn recipient(key: &str) -> Result<Box<dyn Recipient>> {
    match (key.parse::<pq::Recipient>(), key.parse::<x25519::Recipient>()) {
        (Ok(key), _) => Ok(Box::new(key)),
        (_, Ok(key)) => Ok(Box::new(key)),
        // Not the text itself, which may be the private key.
        _ => bail!("--recipient takes an age public key, which starts with age1"),
    }
}

pub(super) fn seal(contents: &Contents, encryptor: Encryptor) -> Result<Vec<u8>> {
    let mut writer = encryptor.wrap_output(Vec::new())?;
    writer.write_all(&contents.pack().bytes)?;
    Ok(writer.finish()?)
}

pub(super) fn open(bytes: &[u8], identity_file: Option<&Path>) -> Result<Contents> {
    let decryptor = Decryptor::new_buffered(bytes)
        .map_err(|_| anyhow!("it is not a file that `countersign backup` wrote"))?;
    let identities = identities(decryptor.is_scrypt(), identity_file)?;
    let mut reader = decryptor.decrypt(identities.iter().map(|it| it.as_ref() as _)).map_err(
        |error| match error {
            DecryptError::DecryptionFailed => anyhow!("the passphrase does not open it"),
            DecryptError::NoMatchingKeys => {
                anyhow!("it is encrypted to another key than --identity holds")
            }
            other => other.into(),
        },
    )?;
    let mut packed = Vec::new();
    reader.read_to_end(&mut packed).context("it is damaged or cut short")?;
    Ok(serde_json::from_slice(&archive::decompress(&packed)?)?)
}

fn identities(
    has_passphrase: bool,
    file: Option<&Path>,
) -> Result<Vec<Box<dyn Identity + Send + Sync>>> {
    if has_passphrase {
        let mut identity =
            age::scrypt::Identity::new(prompt::passphrase("Passphrase for the backup")?.into());
        identity.set_max_work_factor(MAX_WORK_FACTOR);
        return Ok(vec![Box::new(identity)]);
    }
    let Some(file) = file else {
        bail!("it is encrypted to an age key; give the key's file with --identity")
    };
    let keys = IdentityFile::from_buffer(files::text(&files::read(file)?).as_bytes());
    Ok(keys
        .with_context(|| format!("{} is not an age identity file", file.display()))?
        .into_identities()?)
}
