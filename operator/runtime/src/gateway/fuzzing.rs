use countersign_contract::Digest;

use super::signer::Signer;
use super::turn::{Contract, Turn, name_hash};

/// No input is a token, and a turn made of it opens only for its own key and caller.
pub fn turn_token(bytes: &[u8]) {
    let (ours, theirs) = (Signer::new(b"ours", "acme"), Signer::new(b"theirs", "acme"));
    let text = String::from_utf8_lossy(bytes);
    assert_eq!(Turn::open(&text, &ours, "key:ci"), None);

    let mut turn = Turn::begin();
    for query in text.lines() {
        let contract = Contract::new(name_hash(query), &Digest::of_bytes(query.as_bytes()));
        turn.deliver(query, &[contract]);
    }
    let token = turn.seal(&ours, "key:ci");
    assert_eq!(Turn::open(&token, &theirs, "key:ci"), None);
    assert_eq!(Turn::open(&token, &ours, "key:other"), None);
    assert_eq!(Turn::open(&token, &ours, "key:ci"), Some(turn));
}
