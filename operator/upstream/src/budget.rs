//! A bound on the memory that all bodies in flight hold together.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;

use crate::{Call, Error, ErrorKind};

/// Each body may hold this much outside the budget, so that large ones cannot starve small ones.
const ALLOWANCE: usize = 128 << 10;

/// A number of bytes, shared by its clones.
#[derive(Clone, Debug)]
pub struct Budget(Arc<AtomicUsize>);

impl Budget {
    pub fn new(bytes: usize) -> Self {
        Self(Arc::new(AtomicUsize::new(bytes)))
    }

    /// An empty share, for one body.
    pub fn reservation(&self) -> Reservation {
        Reservation { budget: self.clone(), held: 0 }
    }
}

/// One body's share of a [`Budget`], given back when dropped.
#[derive(Debug)]
pub struct Reservation {
    budget: Budget,
    held: usize,
}

impl Reservation {
    /// Grows to cover a body of `size` bytes. False when the budget cannot spare them.
    #[must_use]
    pub fn cover(&mut self, size: usize) -> bool {
        let more = size.saturating_sub(ALLOWANCE + self.held);
        let take = |left: usize| left.checked_sub(more);
        let covered = self.budget.0.try_update(Ordering::Relaxed, Ordering::Relaxed, take).is_ok();
        if covered {
            self.held += more;
        }
        covered
    }

    /// Keeps the share until the last clone of the returned bytes is dropped.
    pub fn attach(self, body: Vec<u8>) -> Bytes {
        struct Reserved {
            body: Vec<u8>,
            _share: Reservation,
        }
        impl AsRef<[u8]> for Reserved {
            fn as_ref(&self) -> &[u8] {
                &self.body
            }
        }
        Bytes::from_owner(Reserved { body, _share: self })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.0.fetch_add(self.held, Ordering::Relaxed);
    }
}

/// Holds one reply to its call's limit and budget.
pub(crate) struct Meter {
    limit: usize,
    size: usize,
    share: Option<Reservation>,
}

impl Meter {
    pub(crate) fn new(call: &Call<'_>) -> Self {
        Self { limit: call.reply_limit, size: 0, share: call.budget.map(Budget::reservation) }
    }

    pub(crate) fn count(&mut self, bytes: usize) -> Result<(), Error> {
        self.size = self.size.saturating_add(bytes);
        if self.size > self.limit {
            return Err(ErrorKind::TooLarge { limit: self.limit }.into());
        }
        let covered = self.share.as_mut().is_none_or(|share| share.cover(self.size));
        if covered { Ok(()) } else { Err(ErrorKind::OverBudget.into()) }
    }

    pub(crate) fn finish(self, body: Vec<u8>) -> Bytes {
        match self.share {
            Some(share) => share.attach(body),
            None => body.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_comes_back_with_its_bytes_and_small_bodies_need_none() {
        let budget = Budget::new(100);
        let mut first = budget.reservation();
        assert!(first.cover(ALLOWANCE + 100));
        let body = first.attach(vec![1]);
        assert!(budget.reservation().cover(ALLOWANCE));
        assert!(!budget.reservation().cover(ALLOWANCE + 1));
        drop(body);
        assert!(budget.reservation().cover(ALLOWANCE + 100));
    }
}
