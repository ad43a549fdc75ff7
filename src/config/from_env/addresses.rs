//! The listeners that the images infer where `listeners` or `advertised.listeners` is missing.

use super::variables::BITNAMI_PREFIX;
use super::{items, strongest, take};
use crate::config::{Address, Assignment, ConfigError, Options, listeners};

/// Adds what is inferred to the defaults, which are the first source, so that all that is said outright beats it.
pub(super) fn complete(sources: &mut [Options]) -> Result<(), ConfigError> {
    let default_host = sources[0].listen.as_ref().map(|address| address.host.clone()).unwrap_or_default();
    let inferred = match strongest(sources, "advertised.listeners") {
        // Bitnami's image binds the default port, whatever is advertised.
        Some(advertised) if advertised.origin.starts_with(BITNAMI_PREFIX) => Vec::new(),
        Some(advertised) => vec![bound_as_advertised(advertised, &default_host)?],
        None => from_host_and_port(sources, &default_host)?,
    };
    if inferred.iter().any(|assignment| assignment.name == "listeners") {
        sources[0].listen = None;
    }
    sources[0].set.extend(inferred);
    Ok(())
}

fn bound_as_advertised(advertised: &Assignment, host: &str) -> Result<Assignment, ConfigError> {
    let endpoints = listeners::endpoints(&advertised.value).map_err(|error| error.within(&advertised.origin))?;
    let bound = |(name, address)| format!("{name}://{}", Address { host: host.to_owned(), ..address });
    let value = endpoints.into_iter().map(bound).collect::<Vec<_>>().join(",");
    Ok(Assignment { name: "listeners".to_owned(), value, origin: advertised.origin.clone() })
}

/// Before Kafka 3, three properties could describe the listener `PLAINTEXT`, and `wurstmeister/kafka` is set by them.
fn from_host_and_port(sources: &mut [Options], default_host: &str) -> Result<Vec<Assignment>, ConfigError> {
    let names_it = |listeners: &Assignment| items(&listeners.value).any(|it| it.starts_with("PLAINTEXT://"));
    if !strongest(sources, "listeners").is_none_or(names_it) {
        return Ok(Vec::new());
    }
    let [port, advertised_host, advertised_port] = ["port", "advertised.host.name", "advertised.port"]
        .map(|name| sources.iter_mut().filter_map(|source| take(source, name)).last());
    let bound = port.as_ref().map_or(Ok(Address::KAFKA_PORT), number)?;
    let told = advertised_port.as_ref().or(port.as_ref()).map_or(Ok(0), number)?;
    let listener = |name: &str, host: &str, port, origin: &str| Assignment {
        name: name.to_owned(),
        value: format!("PLAINTEXT://{}", Address { host: host.to_owned(), port }),
        origin: origin.to_owned(),
    };
    let host = advertised_host.as_ref().map_or("", |host| host.value.trim());
    let advertised = advertised_host.as_ref().or(advertised_port.as_ref());
    let advertised = advertised.map(|source| listener("advertised.listeners", host, told, &source.origin));
    Ok(port
        .map(|port| listener("listeners", default_host, bound, &port.origin))
        .into_iter()
        .chain(advertised)
        .collect())
}

fn number(Assignment { value, origin, .. }: &Assignment) -> Result<u16, ConfigError> {
    let refusal = |_| ConfigError::new(format!("{origin}: {value:?} is not a port: write a number from 0 to 65535"));
    value.trim().parse().map_err(refusal)
}
