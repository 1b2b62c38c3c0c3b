//! Addresses that no request may reach, whatever name or redirect led to them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// Metadata services outside the link-local ranges: Alibaba's, Oracle's and Azure's.
const METADATA_V4: [Ipv4Addr; 3] = [
    Ipv4Addr::new(100, 100, 100, 200),
    Ipv4Addr::new(192, 0, 0, 192),
    Ipv4Addr::new(168, 63, 129, 16),
];

pub(super) fn is_forbidden(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local() || METADATA_V4.contains(&address),
        IpAddr::V6(address) => {
            address.is_unicast_link_local()
                || is_metadata_v6(address)
                || embedded_v4(address).is_some_and(|inner| is_forbidden(inner.into()))
        }
    }
}

/// Outside the special-purpose blocks of RFC 6890. The standard library's `is_global` is unstable.
pub(super) fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => {
            let is_reserved = matches!(
                address.octets(),
                [0 | 224.., ..] | [100, 64..128, ..] | [192, 0, 0, _] | [198, 18 | 19, ..]
            );
            let is_local = address.is_private() || address.is_loopback() || address.is_link_local();
            !(is_reserved || is_local || address.is_documentation())
        }
        IpAddr::V6(address) => match (embedded_v4(address), address.segments()) {
            (Some(inner), _) => is_public(inner.into()),
            // Teredo and other protocols' own, documentation, and 6to4.
            (None, [0x2001, ..0x200 | 0xdb8, ..] | [0x2002 | 0x3fff, ..]) => false,
            (None, [first, ..]) => (0x2000..0x4000).contains(&first),
        },
    }
}

/// AWS's block, and Google's address.
fn is_metadata_v6(address: Ipv6Addr) -> bool {
    matches!(address.segments(), [0xfd00, 0xec2, ..] | [0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254])
}

/// The IPv4 address that a mapped or NAT64 address leads to.
fn embedded_v4(address: Ipv6Addr) -> Option<Ipv4Addr> {
    match address.octets() {
        [0, 0x64, 0xff, 0x9b, .., a, b, c, d] => Some(Ipv4Addr::new(a, b, c, d)),
        _ => address.to_ipv4(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn link_local_and_metadata_addresses_are_forbidden_in_every_spelling() {
        for address in [
            "169.254.169.254",
            "169.254.170.2",
            "100.100.100.200",
            "168.63.129.16",
            "fe80::1",
            "fd00:ec2::254",
            "fd20:ce::254",
            "::ffff:169.254.169.254",
            "64:ff9b::a9fe:a9fe",
        ] {
            assert!(is_forbidden(address.parse().unwrap()), "{address}");
        }
    }

    #[test]
    fn no_private_address_is_public_in_any_spelling() {
        let private = "0.0.0.0 10.0.0.1 100.64.0.1 127.0.0.2 169.254.0.1 172.31.0.1 192.168.0.1 \
                       198.19.0.1 224.0.0.1 255.255.255.255 :: ::1 fd00::1 fe80::1 ff02::1 \
                       ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::1 2001::1 2001:db8::1";
        for address in private.split(' ') {
            assert!(!is_public(address.parse().unwrap()), "{address}");
        }
        for address in ["1.2.3.4", "100.128.0.1", "172.32.0.1", "2600::1", "64:ff9b::102:304"] {
            assert!(is_public(address.parse().unwrap()), "{address}");
        }
    }

    #[test]
    fn loopback_cluster_and_public_addresses_are_allowed() {
        for address in ["127.0.0.1", "::1", "10.96.0.1", "100.64.0.1", "fd00::1", "203.0.113.7"] {
            assert!(!is_forbidden(address.parse().unwrap()), "{address}");
        }
    }
}
