//! Infers listeners as Kafka's Docker images do when `listeners` or `advertised.listeners` is not set.

use super::variables::BITNAMI_PREFIX;
use super::{effective_setting, items, take};
use crate::config::{Address, ConfigError, PropertySetting, StartupOptions, listeners};

/// Adds the inferred listeners to the first source, which holds the defaults, so that any explicit setting overrides
/// them.
pub(super) fn infer_listeners(sources: &mut [StartupOptions]) -> Result<(), ConfigError> {
    let default_host = sources[0].listen.as_ref().map(|address| address.host.clone()).unwrap_or_default();
    let inferred = match effective_setting(sources, "advertised.listeners") {
        // Bitnami's image binds the default port, whatever is advertised.
        Some(advertised) if advertised.origin.starts_with(BITNAMI_PREFIX) => Vec::new(),
        Some(advertised) => vec![listeners_from_advertised(advertised, &default_host)?],
        None => from_host_and_port(sources, &default_host)?,
    };
    if inferred.iter().any(|assignment| assignment.name == "listeners") {
        sources[0].listen = None;
    }
    sources[0].set.extend(inferred);
    Ok(())
}

fn listeners_from_advertised(advertised: &PropertySetting, host: &str) -> Result<PropertySetting, ConfigError> {
    let endpoints = listeners::endpoints(&advertised.value).map_err(|error| error.with_context(&advertised.origin))?;
    let bound = |(name, address)| format!("{name}://{}", Address { host: host.to_owned(), ..address });
    let value = endpoints.into_iter().map(bound).collect::<Vec<_>>().join(",");
    Ok(PropertySetting { name: "listeners".to_owned(), value, origin: advertised.origin.clone() })
}

/// Builds the `PLAINTEXT` listener from `port`, `advertised.host.name` and `advertised.port`. Kafka 3 removed these
/// properties, but `wurstmeister/kafka` is configured with them.
fn from_host_and_port(sources: &mut [StartupOptions], default_host: &str) -> Result<Vec<PropertySetting>, ConfigError> {
    let has_plaintext = |listeners: &PropertySetting| items(&listeners.value).any(|it| it.starts_with("PLAINTEXT://"));
    if !effective_setting(sources, "listeners").is_none_or(has_plaintext) {
        return Ok(Vec::new());
    }
    let [port, advertised_host, advertised_port] = ["port", "advertised.host.name", "advertised.port"]
        .map(|name| sources.iter_mut().filter_map(|source| take(source, name)).last());
    let bound = port.as_ref().map_or(Ok(Address::KAFKA_PORT), parse_port)?;
    let advertised_number = advertised_port.as_ref().or(port.as_ref()).map_or(Ok(0), parse_port)?;
    let listener = |name: &str, host: &str, port, origin: &str| PropertySetting {
        name: name.to_owned(),
        value: format!("PLAINTEXT://{}", Address { host: host.to_owned(), port }),
        origin: origin.to_owned(),
    };
    if advertised_host.is_none() && advertised_port.is_none() {
        // The default host may be 0.0.0.0, which `listeners` cannot have unless another address is advertised.
        if port.is_some() {
            sources[0].listen = Some(Address { host: default_host.to_owned(), port: bound });
        }
        return Ok(Vec::new());
    }
    let host = advertised_host.as_ref().map_or("", |host| host.value.trim());
    let advertised = advertised_host.as_ref().or(advertised_port.as_ref());
    let advertised = advertised.map(|source| listener("advertised.listeners", host, advertised_number, &source.origin));
    Ok(port
        .map(|port| listener("listeners", default_host, bound, &port.origin))
        .into_iter()
        .chain(advertised)
        .collect())
}

fn parse_port(PropertySetting { value, origin, .. }: &PropertySetting) -> Result<u16, ConfigError> {
    let invalid = |_| ConfigError::new(format!("{origin}: {value:?} is not a port: write a number from 0 to 65535"));
    value.trim().parse().map_err(invalid)
}
