//! What each listener asks of a connection before it serves it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::sasl::Offer;
use super::tls::{LocalAuthority, Tls};
use crate::config::{ConfigError, Listener, Properties, Settings};

const PRINCIPAL_BUILDER: &str = "principal.builder.class";
/// Properties that name a Java class which decides who a client is, each with the class whose work Ottla does.
const PLUG_INS: [(&str, &str); 2] = [
    (PRINCIPAL_BUILDER, "org.apache.kafka.common.security.authenticator.DefaultKafkaPrincipalBuilder"),
    ("ssl.engine.factory.class", "org.apache.kafka.common.security.ssl.DefaultSslEngineFactory"),
];

pub(crate) struct Guards {
    by_listener: BTreeMap<String, Arc<Guard>>,
    /// The certificate of the authority that `--tls` made.
    pub ca_file: Option<PathBuf>,
}

pub(crate) struct Guard {
    pub listener: Arc<str>,
    /// The listener, as logs call it.
    pub label: String,
    pub tls: Option<Tls>,
    pub sasl: Option<Arc<Offer>>,
}

impl Guards {
    /// `hosts` are the names and addresses by which clients reach the brokers.
    pub fn load(settings: &Settings, data_dir: &Path, hosts: impl Iterator<Item = String>) -> anyhow::Result<Self> {
        let hosts =
            hosts.chain(settings.listeners.iter().filter(|it| !it.bind.is_wildcard()).map(|it| it.bind.host.clone()));
        let authority = settings.local_tls.then(|| LocalAuthority::open(data_dir, hosts)).transpose()?;
        let mut by_listener = BTreeMap::new();
        for listener in &settings.listeners {
            let guard = Guard::load(listener, settings, authority.as_ref()).map_err(|error| error.within(listener))?;
            by_listener.insert(listener.name.clone(), Arc::new(guard));
        }
        Ok(Self { by_listener, ca_file: authority.map(|authority| authority.file) })
    }

    /// Every port that is served belongs to a listener of the settings.
    pub fn of(&self, listener: &str) -> Arc<Guard> {
        self.by_listener[listener].clone()
    }
}

impl Guard {
    fn load(listener: &Listener, settings: &Settings, local: Option<&LocalAuthority>) -> Result<Self, ConfigError> {
        let mut guard =
            Self { listener: listener.name.as_str().into(), label: listener.to_string(), tls: None, sasl: None };
        let mut properties = listener.security_properties(&settings.properties);
        if settings.authorizer.is_some() {
            // It would name the clients of a plaintext listener too, and ACLs go by that name.
            let own = settings.properties.get(&(listener.prefix() + PRINCIPAL_BUILDER));
            let class = own.or(settings.properties.get(PRINCIPAL_BUILDER));
            properties.extend(class.map(|class| (PRINCIPAL_BUILDER.to_owned(), class.clone())));
        }
        if !properties.is_empty() {
            check_plug_ins(&properties, settings.properties.contains_key("config.providers"))?;
        }
        if listener.protocol.has_tls() {
            local.inspect(|authority| authority.fill_in(&mut properties));
            guard.tls = Some(Tls::load(&properties)?);
        }
        if listener.protocol.has_sasl() {
            guard.sasl = Some(Arc::new(Offer::load(listener, &properties, &settings.sasl_users)?));
        }
        Ok(guard)
    }
}

fn check_plug_ins(properties: &Properties, has_providers: bool) -> Result<(), ConfigError> {
    for (name, built_in) in PLUG_INS {
        if let Some(class) = properties.get(name).filter(|class| class.trim() != built_in) {
            return Err(ConfigError::new(format!("{name} is {class}, and Ottla cannot load Java classes: remove it")));
        }
    }
    // Taken as it stands, a reference to a password would be that password.
    match properties.iter().find(|(_, value)| has_providers && value.contains("${")) {
        Some((name, _)) => Err(ConfigError::new(format!(
            "{name} refers to one of config.providers, which Ottla does not run: write the value itself"
        ))),
        None => Ok(()),
    }
}
