//! The addresses from which a published port's connections seem to come.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::Container;

/// Docker Desktop forwards from the host's address in its virtual machine, which is in no table of the container's.
const DOCKER_DESKTOP: IpAddr = IpAddr::V4(Ipv4Addr::new(192, 168, 65, 1));

pub(super) fn forwarders(container: &Container) -> Vec<IpAddr> {
    // A pod's gateway forwards for other nodes, whose pods can reach this one and have a `localhost` of their own.
    if std::env::var_os("KUBERNETES_SERVICE_HOST").is_some() {
        return Vec::new();
    }
    let [ipv4, ipv6] = ["proc/net/route", "proc/net/ipv6_route"].map(|table| container.read(table).unwrap_or_default());
    gateways(&ipv4, &ipv6).chain([DOCKER_DESKTOP]).collect()
}

/// Reads Linux's routing tables, which print IPv4 addresses in the machine's byte order.
fn gateways(ipv4: &str, ipv6: &str) -> impl Iterator<Item = IpAddr> {
    let column = |line: &str, index| u128::from_str_radix(line.split_whitespace().nth(index)?, 16).ok();
    let ipv4 = ipv4.lines().filter_map(move |line| Some(u32::try_from(column(line, 2)?).ok()?.to_ne_bytes().into()));
    let ipv6 = ipv6.lines().filter_map(move |line| Some(Ipv6Addr::from_bits(column(line, 4)?).into()));
    ipv4.chain(ipv6).filter(|gateway: &IpAddr| !gateway.is_unspecified())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_routes_with_a_gateway_count() {
        let gateway = u32::from_ne_bytes([172, 18, 0, 1]);
        let ipv4 = format!("Iface\tDestination\tGateway\neth0\t00000000\t{gateway:08X}\neth0\t000012AC\t00000000\n");
        let none = "0".repeat(32);
        let ipv6 = format!("{none} 00 {none} 00 fd000000000000000000000000000001 400\n{none} 00 {none} 00 {none} 0\n");

        let found: Vec<String> = gateways(&ipv4, &ipv6).map(|gateway| gateway.to_string()).collect();

        assert_eq!(found, ["172.18.0.1", "fd00::1"]);
    }
}
