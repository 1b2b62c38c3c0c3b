use serde::{Serialize, Serializer};

/// The revisions of MCP that the endpoint speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Revision {
    March2025,
    June2025,
    November2025,
    July2026,
}

impl Revision {
    /// Newest first.
    pub(super) const ALL: [Self; 4] =
        [Self::July2026, Self::November2025, Self::June2025, Self::March2025];

    pub(super) fn parse(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|revision| revision.as_str() == text)
    }

    /// What `initialize` answers to a client that asks for `wanted`.
    pub(super) fn negotiate(wanted: &str) -> Self {
        Self::parse(wanted).filter(|found| found.has_handshake()).unwrap_or(Self::November2025)
    }

    pub(super) fn as_str(self) -> &'static str {
        match self {
            Self::March2025 => "2025-03-26",
            Self::June2025 => "2025-06-18",
            Self::November2025 => "2025-11-25",
            Self::July2026 => "2026-07-28",
        }
    }

    /// Later revisions say who they are on every request instead.
    pub(super) fn has_handshake(self) -> bool {
        self < Self::July2026
    }

    pub(super) fn has_batches(self) -> bool {
        self == Self::March2025
    }

    /// Whether bad arguments are a tool result, which the model sees, or a protocol error.
    pub(super) fn shows_bad_arguments_to_the_model(self) -> bool {
        self >= Self::November2025
    }

    pub(super) fn takes_as_structured_content(self, json: &[u8]) -> bool {
        match self {
            Self::March2025 => false,
            Self::June2025 | Self::November2025 => json.trim_ascii_start().starts_with(b"{"),
            Self::July2026 => true,
        }
    }
}

impl Serialize for Revision {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}
