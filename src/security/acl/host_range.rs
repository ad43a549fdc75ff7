//! An ACL's host in CIDR notation, such as `10.0.0.0/8` (KIP-1276).

use std::net::IpAddr;

pub(crate) struct HostRange {
    network: IpAddr,
    prefix_length: u32,
}

impl HostRange {
    /// The error is the reason that Kafka gives.
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut octets =
            text.split('/').next().unwrap_or_default().split('.').filter_map(|octet| octet.parse::<u16>().ok());
        if let Some(octet) = octets.find(|octet| *octet > u16::from(u8::MAX)) {
            return Err(format!("Value [{octet}] not in range [0,255]"));
        }
        let parts =
            text.split_once('/').and_then(|(network, length)| Some((network.parse().ok()?, length.parse().ok()?)));
        let (network, prefix_length) = parts.ok_or_else(|| format!("Could not parse [{text}]"))?;
        let (_, width) = bits(network);
        if prefix_length > width {
            return Err(format!("Value [{prefix_length}] not in range [0,{width}]"));
        }
        Ok(Self { network, prefix_length })
    }

    pub fn contains(&self, address: IpAddr) -> bool {
        let ((network, width), (address, address_width)) = (bits(self.network), bits(address.to_canonical()));
        width == address_width && (network ^ address).unbounded_shr(width - self.prefix_length) == 0
    }
}

/// Returns an address as a number, and how many bits it has.
fn bits(address: IpAddr) -> (u128, u32) {
    match address {
        IpAddr::V4(address) => (address.to_bits().into(), u32::BITS),
        IpAddr::V6(address) => (address.to_bits(), u128::BITS),
    }
}
