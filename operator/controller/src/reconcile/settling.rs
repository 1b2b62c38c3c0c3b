//! A vendor's rolling deploy shows the old description, the new one, and the old one again. So a
//! change from the network is adopted only once it has stayed the same for the Source's `settle`.

use std::time::Duration;

use countersign_contract::Digest;
use tokio::time::Instant;

/// What differs from the adopted catalog.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Difference {
    /// By the hash of the contracts alone, which settle whatever the prose does.
    Contracts(Digest),
    /// By the catalog's fingerprint. It holds nothing up, since prose may never settle.
    Prose(Digest),
}

#[derive(Default)]
pub(super) struct Settling {
    seen: Option<(Difference, Instant)>,
    /// Whether the last difference took the place of another.
    is_restless: bool,
}

impl Settling {
    /// Notes what a reading showed, and returns whether that has settled.
    pub(super) fn has_settled(
        &mut self,
        difference: Difference,
        settle: Duration,
        now: Instant,
    ) -> bool {
        let earlier = self.seen.take();
        self.is_restless = earlier.is_some();
        let since = earlier.filter(|(seen, _)| *seen == difference).map_or(now, |(_, since)| since);
        self.seen = (now < since + settle).then_some((difference, since));
        self.seen.is_none()
    }

    pub(super) fn holds_contracts(&self) -> bool {
        matches!(self.seen, Some((Difference::Contracts(_), _)))
    }

    /// How soon to read again, if sooner than usual.
    pub(super) fn next_reading(&self, settle: Duration) -> Option<Duration> {
        match self.seen.as_ref()? {
            (Difference::Contracts(_), _) => Some((settle / 4).max(Duration::from_millis(500))),
            (Difference::Prose(_), _) => (!self.is_restless).then_some(settle),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SETTLE: Duration = Duration::from_secs(60);

    /// Whether each of these readings, half of `settle` apart, is adopted.
    fn adopted(readings: &[Difference]) -> (Vec<bool>, Settling) {
        let (start, mut settling) = (Instant::now(), Settling::default());
        let read = |(step, seen): (u32, &Difference)| {
            settling.has_settled(seen.clone(), SETTLE, start + SETTLE / 2 * step)
        };
        ((0..).zip(readings).map(read).collect(), settling)
    }

    #[test]
    fn contracts_settle_only_by_staying_the_same() {
        let [a, b] = ["a", "b"].map(|it| Difference::Contracts(Digest::of(&it)));
        let (adopted, _) = adopted(&[a.clone(), b, a.clone(), a.clone(), a]);
        assert_eq!(adopted, [false, false, false, false, true]);
    }

    #[test]
    fn prose_that_never_settles_holds_nothing_up_and_is_not_polled_for() {
        let (adopted, settling) =
            adopted(&[1, 2, 3, 4].map(|it| Difference::Prose(Digest::of(&it))));
        assert_eq!(adopted, [false; 4]);
        assert_eq!((settling.holds_contracts(), settling.next_reading(SETTLE)), (false, None));
    }
}
