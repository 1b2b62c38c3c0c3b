//! A bound on the memory that all bodies in flight hold together.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use crate::{Call, Error, ErrorKind};

/// A body of this size is counted but never cut short, so that large ones cannot starve it.
const SMALL_BYTES: usize = 128 << 10;

/// A number of bytes, shared by its clones.
#[derive(Clone, Debug)]
pub struct Budget(Arc<Usage>);

#[derive(Debug)]
struct Usage {
    limit: usize,
    reserve: usize,
    used: AtomicUsize,
}

impl Budget {
    /// Large bodies stop at `limit`. Small ones go on into the `reserve`.
    pub fn new(limit: usize, reserve: usize) -> Self {
        Self(Arc::new(Usage { limit, reserve, used: AtomicUsize::new(0) }))
    }

    /// The reserve is gone too, so no new work should start.
    pub fn is_spent(&self) -> bool {
        self.0.used.load(Relaxed) > self.0.limit.saturating_add(self.0.reserve)
    }

    /// An empty share, for one body.
    pub fn reservation(&self) -> Reservation {
        Reservation { budget: self.clone(), held: 0 }
    }

    /// Counts bytes that exist already, whether or not they fit, until they are dropped. Those
    /// that are shared with another owner, such as a reservation, cost nothing more.
    pub fn hold(&self, bytes: Bytes) -> Bytes {
        match bytes.try_into_mut() {
            Ok(own) => {
                self.0.used.fetch_add(own.capacity(), Relaxed);
                Reservation { budget: self.clone(), held: own.capacity() }.attach(own)
            }
            Err(shared) => shared,
        }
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
        let Usage { limit, used, .. } = &*self.budget.0;
        let more = size.saturating_sub(self.held);
        let is_free = more == 0 || size <= SMALL_BYTES;
        let take = |used: usize| used.checked_add(more).filter(|used| is_free || used <= limit);
        let covered = used.try_update(Relaxed, Relaxed, take).is_ok();
        if covered {
            self.held += more;
        }
        covered
    }

    /// The same, for work that can still be turned down: a spent budget refuses a small body too.
    #[must_use]
    pub fn admit(&mut self, size: usize) -> bool {
        size <= self.held || !self.budget.is_spent() && self.cover(size)
    }

    /// Keeps the share until the last clone of the returned bytes is dropped.
    pub fn attach(self, body: impl AsRef<[u8]> + Send + 'static) -> Bytes {
        struct Reserved<T> {
            body: T,
            _share: Reservation,
        }
        impl<T: AsRef<[u8]>> AsRef<[u8]> for Reserved<T> {
            fn as_ref(&self) -> &[u8] {
                self.body.as_ref()
            }
        }
        Bytes::from_owner(Reserved { body, _share: self })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.0.used.fetch_sub(self.held, Relaxed);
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

    /// Makes room for a reply of this size in all.
    pub(crate) fn make_room(&mut self, size: usize) -> Result<(), Error> {
        if size > self.limit {
            return Err(ErrorKind::TooLarge { limit: self.limit }.into());
        }
        let covered = self.share.as_mut().is_none_or(|share| share.cover(size));
        if covered { Ok(()) } else { Err(ErrorKind::OverBudget.into()) }
    }

    pub(crate) fn count(&mut self, bytes: usize) -> Result<(), Error> {
        self.size = self.size.saturating_add(bytes);
        self.make_room(self.size)
    }

    pub(crate) fn finish(self, body: impl Into<Bytes>) -> Bytes {
        match self.share {
            Some(share) => share.attach(body.into()),
            None => body.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LARGE: usize = SMALL_BYTES + 1;

    #[test]
    fn a_share_comes_back_with_its_bytes() {
        let budget = Budget::new(LARGE, 0);
        let mut first = budget.reservation();
        assert!(first.cover(LARGE));
        let body = first.attach([1]);
        assert!(!budget.reservation().cover(LARGE));
        drop(body);
        assert!(budget.reservation().cover(LARGE));
    }

    #[test]
    fn small_bodies_go_past_the_limit_and_are_turned_down_once_the_reserve_is_gone() {
        let budget = Budget::new(LARGE, 10);
        let [mut large, mut small, mut late] = [(); 3].map(|()| budget.reservation());
        assert!(large.cover(LARGE) && small.admit(11) && budget.is_spent());
        assert!(large.cover(LARGE) && small.admit(11), "what is held stays held");
        assert!(!late.admit(1));
        assert!(late.cover(SMALL_BYTES), "work that has begun is finished");
    }

    #[test]
    fn bytes_are_held_once_and_by_what_they_have_allocated() {
        let budget = Budget::new(0, 150);
        let roomy = || {
            let mut bytes = Vec::with_capacity(100);
            bytes.push(1);
            Bytes::from(bytes)
        };
        let first = budget.hold(budget.hold(roomy()));
        assert!(!budget.is_spent());
        let second = budget.hold(roomy());
        assert!(budget.is_spent() && first == second);
        drop(first);
        assert!(!budget.is_spent());
    }
}
