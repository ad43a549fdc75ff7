//! Each listener's TLS and SASL configuration, which Kafka keeps in a `ChannelBuilder`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::sasl::SaslConfig;
use super::tls::{LocalCa, ServerTls};
use crate::config::{ClusterSettings, ConfigError, ListenerConfig, Properties, Violation};

const PRINCIPAL_BUILDER: &str = "principal.builder.class";
/// Properties that name a Java class which determines a client's principal, each with the one class that Ottla
/// emulates.
const PLUGIN_CLASSES: [(&str, &str); 2] = [
    (PRINCIPAL_BUILDER, "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder"),
    ("ssl.engine.factory.class", "org.apache.kafka.common.security.ssl.DefaultSslEngineFactory"),
];

pub(crate) struct SecurityByListener {
    by_listener: BTreeMap<String, Arc<ListenerSecurity>>,
    /// The CA certificate that `--tls` generated.
    pub ca_file: Option<PathBuf>,
    /// What Ottla has accepted and Kafka would not.
    pub violations: Vec<Violation>,
}

pub(crate) struct ListenerSecurity {
    pub listener: Arc<str>,
    /// How log messages name the listener.
    pub label: String,
    pub tls: Option<ServerTls>,
    pub sasl: Option<Arc<SaslConfig>>,
}

impl SecurityByListener {
    /// Loads the security of every listener. `hosts` are the names and addresses by which clients reach the brokers,
    /// for the certificate of `--tls`.
    pub fn load(
        settings: &ClusterSettings,
        data_dir: &Path,
        hosts: impl Iterator<Item = String>,
    ) -> anyhow::Result<Self> {
        let hosts =
            hosts.chain(settings.listeners.iter().filter(|it| !it.bind.is_wildcard()).map(|it| it.bind.host.clone()));
        let authority = settings.generate_certificates.then(|| LocalCa::open(data_dir, hosts)).transpose()?;
        let mut by_listener = BTreeMap::new();
        let mut violations = Vec::new();
        for listener in &settings.listeners {
            let security = ListenerSecurity::load(listener, settings, authority.as_ref(), &mut violations)
                .map_err(|error| error.with_context(listener))?;
            by_listener.insert(listener.name.clone(), Arc::new(security));
        }
        violations.dedup();
        Ok(Self { by_listener, ca_file: authority.map(|authority| authority.file), violations })
    }

    /// Returns the SASL configuration of each listener that has one.
    pub fn sasl_configs(&self) -> Vec<Arc<SaslConfig>> {
        self.by_listener.values().filter_map(|listener| listener.sasl.clone()).collect()
    }

    /// Returns the security of a listener. Panics on an unknown name: every port that is served belongs to a configured
    /// listener.
    pub fn for_listener(&self, listener: &str) -> Arc<ListenerSecurity> {
        self.by_listener[listener].clone()
    }
}

impl ListenerSecurity {
    fn load(
        listener: &ListenerConfig,
        settings: &ClusterSettings,
        local: Option<&LocalCa>,
        violations: &mut Vec<Violation>,
    ) -> Result<Self, ConfigError> {
        let mut security =
            Self { listener: listener.name.as_str().into(), label: listener.to_string(), tls: None, sasl: None };
        let mut properties = listener.security_properties(&settings.properties);
        if settings.authorizer.is_some() {
            // With an authorizer, check the principal builder on plaintext listeners too: in Kafka it names their
            // clients as well, and ACLs match on that name.
            let own = settings.properties.get(&(listener.property_prefix() + PRINCIPAL_BUILDER));
            let class = own.or(settings.properties.get(PRINCIPAL_BUILDER));
            properties.extend(class.map(|class| (PRINCIPAL_BUILDER.to_owned(), class.clone())));
        }
        if !properties.is_empty() {
            check_plugin_classes(&properties, settings.properties.contains_key("config.providers"))?;
        }
        if listener.protocol.has_tls() {
            local.inspect(|authority| authority.add_missing_stores(&mut properties));
            let tls = security.tls.insert(ServerTls::load(&properties)?);
            if local.is_none() && settings.is_inter_broker_listener(&listener.name) {
                violations.extend(tls.connect_to_itself(&properties).err().map(|error| {
                    let problem = format!("{listener} is for brokers, and cannot connect to itself ({error})");
                    Violation::new(problem, "make its truststore accept its own certificate").tolerated()
                }));
            }
        }
        if listener.protocol.has_sasl() {
            security.sasl = Some(Arc::new(SaslConfig::load(listener, &properties, &settings.sasl_users, violations)?));
        }
        Ok(security)
    }
}

fn check_plugin_classes(properties: &Properties, has_providers: bool) -> Result<(), ConfigError> {
    for (name, built_in) in PLUGIN_CLASSES {
        if let Some(class) = properties.get(name).filter(|class| class.trim() != built_in) {
            return Err(ConfigError::new(format!("{name} is {class}, and Ottla cannot load Java classes: remove it")));
        }
    }
    // Reject references to config providers: taken literally, a reference to a password would itself become the
    // password.
    match properties.iter().find(|(_, value)| has_providers && value.contains("${")) {
        Some((name, _)) => Err(ConfigError::new(format!(
            "{name} refers to one of config.providers, which Ottla does not run: write the value itself"
        ))),
        None => Ok(()),
    }
}
