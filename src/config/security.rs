//! The security protocol and the security properties of each listener, and how `--sasl-user` and `--tls` change them.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use super::{
    BrokerConfig, ClusterSettings, ConfigError, ListenerConfig, Properties, StartupOptions, broker_keys, catalog,
    items, listeners,
};

/// The property that names the JAAS file. In Kafka it is a JVM system property.
pub(crate) const JAAS_FILE: &str = "java.security.auth.login.config";
const PROTOCOL_MAP: &str = broker_keys::LISTENER_SECURITY_PROTOCOL_MAP.name;
const MECHANISMS: &str = broker_keys::SASL_ENABLED_MECHANISMS.name;
const CLIENT_AUTH: &str = "ssl.client.auth";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct SecurityProtocol {
    tls: bool,
    sasl: bool,
}

impl SecurityProtocol {
    pub(super) const PLAINTEXT: Self = Self { tls: false, sasl: false };
    const NAMES: [(&str, Self); 4] = [
        ("PLAINTEXT", Self::PLAINTEXT),
        ("SSL", Self { tls: true, sasl: false }),
        ("SASL_PLAINTEXT", Self { tls: false, sasl: true }),
        ("SASL_SSL", Self { tls: true, sasl: true }),
    ];

    /// Looks up a listener's protocol in `listener.security.protocol.map`.
    pub(super) fn of_listener(listener: &str, config: &BrokerConfig) -> Result<Self, ConfigError> {
        let mappings = items(config.get(broker_keys::LISTENER_SECURITY_PROTOCOL_MAP));
        let mappings = mappings.filter_map(|mapping| mapping.split_once(':'));
        let Some((_, name)) = mappings.filter(|(name, _)| name.trim().eq_ignore_ascii_case(listener)).last() else {
            return Err(ConfigError::new(format!(
                "listener {listener} has no security protocol: add {listener}:PLAINTEXT to {PROTOCOL_MAP}, or list it \
                 in controller.listener.names"
            )));
        };
        let unknown =
            |remedy| ConfigError::new(format!("{PROTOCOL_MAP} gives {listener} the protocol {name:?}: {remedy}"));
        name.parse().map_err(unknown)
    }

    pub fn has_tls(self) -> bool {
        self.tls
    }

    pub fn has_sasl(self) -> bool {
        self.sasl
    }
}

impl FromStr for SecurityProtocol {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let known = Self::NAMES.iter().find(|known| known.0.eq_ignore_ascii_case(name.trim()));
        known.map(|known| known.1).ok_or("choose PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL")
    }
}

impl fmt::Display for SecurityProtocol {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        Self::NAMES.iter().filter(|known| known.1 == *self).try_for_each(|known| known.0.fmt(formatter))
    }
}

impl ListenerConfig {
    /// Returns the prefix of this listener's own properties, `listener.name.NAME.`.
    pub fn property_prefix(&self) -> String {
        format!("listener.name.{}.", self.name.to_ascii_lowercase())
    }

    /// Returns the SASL and TLS properties that apply to this listener. Its own properties lose their prefix, and
    /// override the broker-wide ones.
    pub fn security_properties(&self, properties: &Properties) -> Properties {
        let SecurityProtocol { tls, sasl } = self.protocol;
        let prefix = self.property_prefix();
        let applies = |name: &str| {
            let is_sasl = name.contains("sasl.") || name.ends_with("connections.max.reauth.ms") || name == JAAS_FILE;
            (tls && name.starts_with("ssl."))
                || (sasl && is_sasl)
                || ((tls || sasl) && name == "principal.builder.class")
        };
        // As in Kafka, a SASL mechanism's property applies only with the listener's prefix, and so does
        // `ssl.client.auth` on a SASL listener.
        let is_shared =
            |name: &str| (catalog::broker(name).is_some() || name == JAAS_FILE) && !(sasl && name == CLIENT_AUTH);
        let shared = properties.iter().map(|(name, value)| (name.as_str(), value)).filter(|(name, _)| is_shared(name));
        let own = properties.iter().filter_map(|(name, value)| Some((name.strip_prefix(&prefix)?, value)));
        shared.chain(own).filter(|(name, _)| applies(name)).map(|(name, value)| (name.into(), value.clone())).collect()
    }
}

/// Names the listener in logs by its actual protocol. `--sasl-user` and `--tls` do not rename a listener, so the name
/// PLAINTEXT alone would mislead.
impl fmt::Display for ListenerConfig {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, protocol, .. } = self;
        match name.parse::<SecurityProtocol>() {
            Ok(_) => write!(formatter, "the {protocol} listener"),
            Err(_) => write!(formatter, "the {protocol} listener {name}"),
        }
    }
}

impl ClusterSettings {
    /// Applies `--sasl-user` and `--tls`. Each adds its protocol to every listener, unless some listener has that
    /// protocol already.
    pub(super) fn apply_security_options(&mut self) -> Result<(), ConfigError> {
        let lacks = |has: fn(SecurityProtocol) -> bool| !self.listeners.iter().any(|listener| has(listener.protocol));
        let sasl = !self.sasl_users.is_empty() && lacks(SecurityProtocol::has_sasl);
        let tls = self.generate_certificates && lacks(SecurityProtocol::has_tls);
        if sasl || tls {
            let map = self.properties.entry(PROTOCOL_MAP.to_owned()).or_default();
            let is_bound = |name: &str| self.listeners.iter().any(|it| it.name.eq_ignore_ascii_case(name.trim()));
            let others = items(map).filter(|item| !item.split(':').next().is_some_and(is_bound));
            let mut mappings: Vec<_> = others.map(str::to_owned).collect();
            for ListenerConfig { name, protocol, .. } in &mut self.listeners {
                *protocol = SecurityProtocol { tls: protocol.tls || tls, sasl: protocol.sasl || sasl };
                mappings.push(format!("{name}:{protocol}"));
            }
            *map = mappings.join(",");
        }
        if !self.sasl_users.is_empty() {
            self.properties.entry(MECHANISMS.to_owned()).or_insert_with(|| "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512".into());
        }
        self.check_security()
    }

    fn check_security(&self) -> Result<(), ConfigError> {
        if self.properties.get("delegation.token.secret.key").is_some_and(|key| !key.trim().is_empty()) {
            return Err(ConfigError::new(
                "delegation.token.secret.key is set, and Ottla does not provide delegation tokens: remove it",
            ));
        }
        for listener in &self.listeners {
            let prefix = listener.property_prefix();
            let is_miscased =
                |name: &&String| !name.starts_with(&prefix) && name.to_ascii_lowercase().starts_with(&prefix);
            for name in self.properties.keys().filter(is_miscased) {
                tracing::warn!("{name:?} is ignored, as in Kafka: start it with {prefix}");
            }
        }
        Ok(())
    }

    /// Whether Kafka clients must authenticate, or are subject to ACLs.
    pub fn is_secured(&self) -> bool {
        let requires_login = |listener: &ListenerConfig| {
            let client_auth = listener.security_properties(&self.properties).remove(CLIENT_AUTH);
            listener.protocol.sasl || client_auth.is_some_and(|mode| mode.trim() != "none")
        };
        self.authorizer.is_some() || self.listeners.iter().any(requires_login)
    }
}

/// Returns the password of each `--sasl-user`, by name. The error does not quote the input, which may be a password.
pub(super) fn users(sources: &[StartupOptions]) -> Result<BTreeMap<String, String>, ConfigError> {
    let user = |text: &String| match text.split_once(':') {
        Some((name, password)) if !name.is_empty() && !password.is_empty() => Ok((name.into(), password.into())),
        _ => Err(ConfigError::new("a SASL user needs a name and a password: write --sasl-user NAME:PASSWORD")),
    };
    sources.iter().flat_map(|source| &source.sasl_users).map(user).collect()
}

impl BrokerConfig {
    /// Returns the name of a security property that differs in `new` for some listener, if there is one.
    pub fn changed_security_property(&self, new: &Self) -> Option<String> {
        let listeners = listeners::from_properties(self).unwrap_or_default();
        let all = |config: &Self| {
            [&config.static_config, &config.cluster_wide, &config.this_broker]
                .into_iter()
                .flat_map(Properties::clone)
                .collect()
        };
        listeners.iter().find_map(|listener| {
            let [old, new] = [self, new].map(|config| listener.security_properties(&all(config)));
            old.keys().chain(new.keys()).find(|name| old.get(*name) != new.get(*name)).cloned()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settings(set: &[&str], options: StartupOptions) -> ClusterSettings {
        ClusterSettings::resolve(&[StartupOptions {
            set: set.iter().map(|text| text.parse().unwrap()).collect(),
            ..options
        }])
        .unwrap()
    }

    #[test]
    fn a_short_cut_secures_every_listener_unless_one_has_its_protocol() {
        let protocols = |listeners, tls| {
            let settings = settings(
                &[listeners],
                StartupOptions { tls, sasl_users: vec!["a:b".into()], ..StartupOptions::default() },
            );
            Vec::from_iter(settings.listeners.iter().map(|listener| listener.protocol.to_string()))
        };

        assert_eq!(protocols("listeners=PLAINTEXT://:1,SSL://:2", false), ["SASL_PLAINTEXT", "SASL_SSL"]);
        assert_eq!(protocols("listeners=PLAINTEXT://:1,SASL_PLAINTEXT://:2", true), ["SSL", "SASL_SSL"]);
        assert_eq!(protocols("listeners=PLAINTEXT://:1,SASL_SSL://:2", true), ["PLAINTEXT", "SASL_SSL"]);
    }

    #[test]
    fn a_listener_is_logged_with_the_protocol_that_it_has() {
        let set = [
            "listeners=PLAINTEXT://:1,INSIDE://:2",
            "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,INSIDE:PLAINTEXT",
        ];

        let listeners = settings(&set, StartupOptions { tls: true, ..StartupOptions::default() }).listeners;

        assert_eq!(
            Vec::from_iter(listeners.iter().map(ListenerConfig::to_string)),
            ["the SSL listener", "the SSL listener INSIDE"]
        );
    }

    #[test]
    fn encryption_alone_does_not_make_a_cluster_secured() {
        let is_secured = |set: &[&str]| settings(set, StartupOptions::default()).is_secured();

        assert!(!is_secured(&["listeners=SSL://:1"]) && !is_secured(&["ssl.client.auth=required"]));
        assert!(is_secured(&["listeners=SSL://:1", "listener.name.ssl.ssl.client.auth=requested"]));
        assert!(is_secured(&["listeners=PLAINTEXT://:1,SASL_PLAINTEXT://:2"]));
    }
}
