//! Turn tokens: proof, which any replica can check, of the contracts that a caller was given.
//!
//! A model has to copy the token into every call, so it is packed rather than JSON:
//!
//! ```text
//! id (8) | expiry in ms (8) | { query length (1) | query | count (1) | contracts (12 each) }* | seal
//! ```

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use countersign_contract::Digest;
use sha2::{Digest as _, Sha256};

use super::signer::{Signer, prefix};
use crate::random;

/// Names the format's version too.
const PREFIX: &str = "turn1_";
/// A longer turn forgets its oldest deliveries.
const MAX_CONTRACTS: usize = 256;
const MAX_QUERY_BYTES: usize = 120;

pub(super) type NameHash = [u8; 4];

pub(super) fn name_hash(name: &str) -> NameHash {
    prefix(&Sha256::digest(name))
}

/// As much of a query as a token carries.
pub(super) fn shortened(query: &str) -> &str {
    &query[..query.floor_char_boundary(MAX_QUERY_BYTES)]
}

/// A hash of a capability's name, to find it by, and the start of its fingerprint.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Contract([u8; 12]);

impl Contract {
    pub(super) fn new(name: NameHash, fingerprint: &Digest) -> Self {
        let mut bytes = [0; 12];
        let (head, tail) = bytes.split_at_mut(name.len());
        head.copy_from_slice(&name);
        hex::decode_to_slice(fingerprint.short(2 * tail.len()), tail).expect("a digest is hex");
        Self(bytes)
    }

    pub(super) fn name(self) -> NameHash {
        prefix(&self.0)
    }
}

/// What one search delivered. A get is a delivery with no query.
#[derive(Debug, PartialEq)]
pub(super) struct Delivery {
    pub(super) query: String,
    contracts: Vec<Contract>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Turn {
    id: [u8; 8],
    pub(super) expires_at: i64,
    deliveries: Vec<Delivery>,
}

impl Turn {
    pub(super) fn begin() -> Self {
        Self { id: random(), expires_at: 0, deliveries: Vec::new() }
    }

    pub(super) fn id(&self) -> String {
        format!("{:016x}", u64::from_be_bytes(self.id))
    }

    pub(super) fn contracts(&self) -> impl Iterator<Item = Contract> {
        self.deliveries.iter().flat_map(|delivery| delivery.contracts.iter().copied())
    }

    pub(super) fn delivery_of(&self, contract: Contract) -> Option<&Delivery> {
        self.deliveries.iter().find(|delivery| delivery.contracts.contains(&contract))
    }

    /// The latest search, which is taken to have led to a get that follows it.
    pub(super) fn last_query(&self) -> &str {
        self.deliveries.last().map_or("", |delivery| &delivery.query)
    }

    /// A contract that is delivered again counts as new, and is the last to be forgotten.
    pub(super) fn deliver(&mut self, query: &str, contracts: &[Contract]) {
        let query = shortened(query);
        for delivery in &mut self.deliveries {
            delivery.contracts.retain(|earlier| !contracts.contains(earlier));
        }
        let mut excess = (self.contracts().count() + contracts.len()).saturating_sub(MAX_CONTRACTS);
        self.deliveries.retain_mut(|delivery| {
            excess -= delivery.contracts.drain(..excess.min(delivery.contracts.len())).len();
            !delivery.contracts.is_empty()
        });
        match self.deliveries.last_mut() {
            Some(last) if last.query == query && last.contracts.len() < 128 => {
                last.contracts.extend(contracts);
            }
            _ => {
                self.deliveries.push(Delivery { query: query.into(), contracts: contracts.into() })
            }
        }
    }

    pub(super) fn seal(&self, signer: &Signer, caller: &str) -> String {
        let mut body = [self.id, self.expires_at.to_be_bytes()].concat();
        for Delivery { query, contracts } in &self.deliveries {
            body.push(query.len() as u8);
            body.extend(query.as_bytes());
            body.push(contracts.len() as u8);
            body.extend(contracts.iter().flat_map(|contract| contract.0));
        }
        format!("{PREFIX}{}", URL_SAFE_NO_PAD.encode(signer.wrap(PREFIX, caller, body)))
    }

    /// Nothing unless this Installation sealed exactly this token for this caller.
    pub(super) fn open(token: &str, signer: &Signer, caller: &str) -> Option<Self> {
        let sealed = URL_SAFE_NO_PAD.decode(token.strip_prefix(PREFIX)?).ok()?;
        let (id, body) = signer.open(PREFIX, caller, &sealed)?.split_first_chunk()?;
        let (expiry, mut body) = body.split_first_chunk()?;
        let mut deliveries = Vec::new();
        while !body.is_empty() {
            let query = String::from_utf8(take_list(&mut body, 1)?.into()).ok()?;
            let (contracts, _) = take_list(&mut body, size_of::<Contract>())?.as_chunks();
            deliveries.push(Delivery {
                query,
                contracts: contracts.iter().copied().map(Contract).collect(),
            });
        }
        Some(Self { id: *id, expires_at: i64::from_be_bytes(*expiry), deliveries })
    }
}

fn take_list<'a>(body: &mut &'a [u8], item_bytes: usize) -> Option<&'a [u8]> {
    let count = usize::from(*body.split_off_first()?);
    body.split_off(..count * item_bytes)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn contract(number: u16) -> Contract {
        Contract::new(name_hash(&number.to_string()), &Digest::of(&number))
    }

    fn signer() -> Signer {
        Signer::new(b"key", "acme")
    }

    #[test]
    fn a_token_opens_only_unaltered_for_its_caller_at_its_installation() {
        let mut turn = Turn::begin();
        turn.deliver("refund an order", &[contract(1)]);
        let token = turn.seal(&signer(), "key:a");
        assert_eq!(Turn::open(&token, &signer(), "key:a"), Some(turn));
        assert_eq!(Turn::open(&token, &signer(), "key:b"), None);
        assert_eq!(Turn::open(&token, &Signer::new(b"key", "globex"), "key:a"), None);
        for at in 0..token.len() {
            let other = if token.as_bytes()[at] == b'A' { "B" } else { "A" };
            for altered in [&token[..at], &format!("{}{other}{}", &token[..at], &token[at + 1..])] {
                assert_eq!(Turn::open(altered, &signer(), "key:a"), None, "{altered}");
            }
        }
    }

    #[test]
    fn a_long_turn_forgets_its_oldest_contracts() {
        let mut turn = Turn::begin();
        (0..300).for_each(|number| turn.deliver("", &[contract(number)]));
        let turn = Turn::open(&turn.seal(&signer(), ""), &signer(), "").unwrap();
        assert!(turn.contracts().eq((44..300).map(contract)));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_turn_comes_back_from_its_token_with_all_that_it_delivered(
            searches in prop::collection::vec(("[aé日]{0,90}", prop::collection::btree_set(0..20_u16, 0..4)), 0..8),
        ) {
            let mut turn = Turn::begin();
            for (query, numbers) in &searches {
                turn.deliver(query, &numbers.iter().copied().map(contract).collect::<Vec<_>>());
            }
            for number in 0..20 {
                let delivered = searches.iter().any(|(_, numbers)| numbers.contains(&number));
                prop_assert_eq!(turn.delivery_of(contract(number)).is_some(), delivered);
            }
            prop_assert_eq!(Turn::open(&turn.seal(&signer(), "a"), &signer(), "a"), Some(turn));
        }
    }
}
