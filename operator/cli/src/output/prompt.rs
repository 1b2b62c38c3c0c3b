//! Questions for the person at the keyboard.

use anyhow::{Result, bail, ensure};
use console::Term;

use super::streams::print_aside;

const PASSPHRASE_VARIABLE: &str = "COUNTERSIGN_PASSPHRASE";

/// Succeeds only on a yes.
pub(crate) fn confirm(question: &str) -> Result<()> {
    print_aside(&format!("{question} [y/N] "));
    let mut answer = String::new();
    if std::io::stdin().read_line(&mut answer)? == 0 {
        print_aside("\n");
        bail!("there was no answer, so nothing was changed; pass --yes to go on without asking");
    }
    let is_yes = ["y", "yes"].contains(&answer.trim().to_lowercase().as_str());
    ensure!(is_yes, "the answer was not yes, so nothing was changed");
    Ok(())
}

/// From the environment, or else from the terminal.
pub(crate) fn passphrase(label: &str) -> Result<String> {
    let passphrase = match std::env::var(PASSPHRASE_VARIABLE) {
        Ok(given) => given,
        Err(_) => {
            let terminal = Term::stderr();
            ensure!(
                terminal.is_term(),
                "a passphrase is needed, and there is no terminal to ask on; set {PASSPHRASE_VARIABLE}"
            );
            print_aside(&format!("{label}: "));
            terminal.read_secure_line()?
        }
    };
    ensure!(!passphrase.is_empty(), "the passphrase is empty");
    Ok(passphrase)
}
