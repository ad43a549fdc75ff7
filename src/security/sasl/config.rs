//! A listener's SASL configuration: the mechanisms in `sasl.enabled.mechanisms`, and the JAAS configuration of each.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{oauthbearer, plain};
use crate::config::{
    BrokerConfig, ConfigError, JAAS_FILE, ListenerConfig, Properties, Violation, broker_keys, text_file,
};
use crate::java::hash_map_order;
use crate::security::jaas::{self, LoginModule, Sections};
use crate::security::{ScramCredential, ScramMechanism};

const PLAIN_MODULE: &str = "org.apache.kafka.common.security.plain.PlainLoginModule";
const MODULES: [&str; 3] = [
    PLAIN_MODULE,
    "org.apache.kafka.common.security.scram.ScramLoginModule",
    "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule",
];
/// Kafka's default callback handlers, which are the only ones that Ottla emulates.
const CALLBACK_HANDLERS: [&str; 2] = [
    "org.apache.kafka.common.security.plain.internals.PlainServerCallbackHandler",
    "org.apache.kafka.common.security.oauthbearer.internals.unsecured.OAuthBearerUnsecuredValidatorCallbackHandler",
];
const REMEDY: &str = "list some of PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and OAUTHBEARER";

pub(crate) struct SaslConfig {
    /// In the order in which Kafka's SaslHandshake response lists them.
    mechanisms: Vec<Arc<Mechanism>>,
    /// `sasl.server.max.receive.size`: the largest frame that a client may send before it has authenticated.
    pub max_receive_size: usize,
}

pub(super) struct Mechanism {
    pub name: &'static str,
    pub verifier: Verifier,
    pub max_session_ms: Option<i64>,
}

pub(super) enum Verifier {
    Plain(plain::PlainUsers),
    Scram(ScramMechanism),
    OAuthBearer(oauthbearer::UnsecuredValidator),
}

/// Loads one mechanism from a listener's properties.
struct MechanismLoader<'a> {
    listener: &'a ListenerConfig,
    properties: &'a Properties,
    mechanism: &'a str,
    /// Gets what Ottla accepts and Kafka would not.
    violations: &'a mut Vec<Violation>,
}

impl SaslConfig {
    /// Loads a listener's mechanisms. `users` are those of `--sasl-user`. If there are any, JAAS is optional.
    pub fn load(
        listener: &ListenerConfig,
        properties: &Properties,
        users: &BTreeMap<String, String>,
        violations: &mut Vec<Violation>,
    ) -> Result<Self, ConfigError> {
        let config = BrokerConfig::from_static(properties);
        let mut mechanisms = Vec::<Arc<Mechanism>>::new();
        for mechanism in config.get(broker_keys::SASL_ENABLED_MECHANISMS).iter().map(String::as_str) {
            if mechanisms.iter().all(|earlier| earlier.name != mechanism) {
                mechanisms.push(Arc::new(MechanismLoader { listener, properties, mechanism, violations }.load(users)?));
            }
        }
        if mechanisms.is_empty() {
            return Err(ConfigError::new(format!("sasl.enabled.mechanisms is empty: {REMEDY}")));
        }
        hash_map_order::sort(&mut mechanisms, |mechanism| mechanism.name);
        let max_receive_size = config.get(broker_keys::SASL_SERVER_MAX_RECEIVE_SIZE).unwrap_or(usize::MAX);
        Ok(Self { mechanisms, max_receive_size })
    }

    pub fn mechanism_names(&self) -> Vec<&'static str> {
        self.mechanisms.iter().map(|mechanism| mechanism.name).collect()
    }

    /// Whether a mechanism of this listener would accept the password. `scram` gives the user's stored credentials.
    pub fn accepts_password(
        &self,
        user: &str,
        password: &str,
        scram: impl Fn(ScramMechanism) -> Option<ScramCredential>,
    ) -> bool {
        let as_plain = |mechanism: &Arc<Mechanism>| match &mechanism.verifier {
            Verifier::Plain(users) => users.verify(&format!("\0{user}\0{password}")).is_ok(),
            _ => false,
        };
        let as_scram = |mechanism: &Arc<Mechanism>| match mechanism.verifier {
            Verifier::Scram(hash) => scram(hash).is_some_and(|credential| hash.verify_password(&credential, password)),
            _ => false,
        };
        // PLAIN is tried first, because it takes one hash and SCRAM takes thousands.
        self.mechanisms.iter().any(as_plain) || self.mechanisms.iter().any(as_scram)
    }

    pub(super) fn find(&self, name: &str) -> Option<Arc<Mechanism>> {
        self.mechanisms.iter().find(|mechanism| mechanism.name == name).cloned()
    }
}

impl MechanismLoader<'_> {
    fn load(&mut self, users: &BTreeMap<String, String>) -> Result<Mechanism, ConfigError> {
        let is_required = users.is_empty();
        let (name, verifier) = match (self.mechanism, ScramMechanism::from_name(self.mechanism)) {
            (_, Some(hash)) => self.logins(is_required).map(|_| (hash.name(), Verifier::Scram(hash)))?,
            ("PLAIN", _) => {
                let logins = self.logins(is_required)?;
                ("PLAIN", Verifier::Plain(self.plain_users(&logins, users)))
            }
            ("OAUTHBEARER", _) => {
                let logins = self.logins(is_required)?;
                self.check_own_token(&logins);
                ("OAUTHBEARER", Verifier::OAuthBearer(oauthbearer::UnsecuredValidator::of(&logins)?))
            }
            ("GSSAPI", _) => {
                let problem = "sasl.enabled.mechanisms has GSSAPI, its default, and Ottla does not provide Kerberos";
                return Err(ConfigError::new(format!("{problem}: {REMEDY}")));
            }
            (other, _) => return Err(ConfigError::new(format!("sasl.enabled.mechanisms has {other:?}: {REMEDY}"))),
        };
        if let Some(class) = self.get("sasl.server.callback.handler.class").filter(|it| !CALLBACK_HANDLERS.contains(it))
        {
            return Err(ConfigError::new(format!(
                "{} is {class}, and Ottla cannot load Java classes: remove it, to use Kafka's built-in checks",
                self.full_name("sasl.server.callback.handler.class")
            )));
        }
        let for_all = self.properties.get("connections.max.reauth.ms").map(|text| text.trim());
        let max_session_ms = self.get("connections.max.reauth.ms").or(for_all).and_then(|text| text.parse().ok());
        Ok(Mechanism { name, verifier, max_session_ms: max_session_ms.filter(|ms| *ms > 0) })
    }

    /// Kafka's default login makes the broker a token if the login module has any option, and that needs a principal.
    fn check_own_token(&mut self, logins: &[LoginModule]) {
        let [LoginModule { options, .. }] = logins else { return };
        let option = |name: &str| options.get(name).map(|value| value.trim()).filter(|value| !value.is_empty());
        let claim =
            format!("unsecuredLoginStringClaim_{}", option("unsecuredLoginPrincipalClaimName").unwrap_or("sub"));
        if !options.is_empty() && option(&claim).is_none() && self.get("sasl.login.callback.handler.class").is_none() {
            let problem =
                format!("the OAUTHBEARER login module of {} has options, and names no principal", self.listener);
            self.violations.push(Violation::new(problem, format!("add {claim}=\"broker\"")).tolerated());
        }
    }

    fn plain_users(&self, logins: &[LoginModule], more: &BTreeMap<String, String>) -> plain::PlainUsers {
        // If two login modules define the same user, the first wins.
        let options = logins.iter().rev().filter(|login| login.module == PLAIN_MODULE).flat_map(|login| &login.options);
        let listed = options.filter_map(|(option, password)| Some((option.strip_prefix("user_")?, password)));
        let users: Vec<_> = listed.chain(more.iter().map(|(name, password)| (name.as_str(), password))).collect();
        if users.is_empty() {
            let listener = self.listener;
            tracing::warn!("{listener} has no user for PLAIN: add user_NAME=\"PASSWORD\" to a PlainLoginModule");
        }
        users.into_iter().collect()
    }

    /// Returns the mechanism's login modules: from its own `sasl.jaas.config`, or else from the listener's section of
    /// the JAAS file, or else from that file's `KafkaServer` section.
    fn logins(&mut self, is_required: bool) -> Result<Vec<LoginModule>, ConfigError> {
        let property = self.full_name("sasl.jaas.config");
        if let Some(text) = self.get("sasl.jaas.config") {
            return jaas::parse(text)
                .and_then(|login| check_modules(vec![login]))
                .map_err(|it| it.with_context(property));
        }
        let remedy = format!("set {property}, or give --sasl-user NAME:PASSWORD");
        let (logins, problem) = match self.properties.get(JAAS_FILE) {
            Some(path) => (
                self.section(path.trim())
                    .map_err(|error| error.with_context(format_args!("the JAAS file {path:?}")))?,
                format!("the JAAS file {path:?} has no KafkaServer section: add one, {remedy}"),
            ),
            None => (Vec::new(), format!("{} has no JAAS entry: name a file in {JAAS_FILE}, {remedy}", self.mechanism)),
        };
        if logins.is_empty() && is_required { Err(ConfigError::new(problem)) } else { Ok(logins) }
    }

    fn section(&mut self, path: &str) -> Result<Vec<LoginModule>, ConfigError> {
        let unreadable = |error| ConfigError::new(format!("cannot read it: {error}"));
        let bytes = std::fs::read(path).map_err(unreadable)?;
        let text = text_file::decode(bytes.as_slice()).map_err(unreadable)?;
        let logins = self.server_section(jaas::parse_file(&text)?);
        self.violations.extend(self.javas_objection(path, &bytes, &text, &logins).map(Violation::tolerated));
        let is_reference = |value: &str| value.split_once("${").is_some_and(|(_, rest)| rest.contains('}'));
        match logins.iter().flat_map(|login| &login.options).find(|(_, value)| is_reference(value)) {
            Some((option, _)) => Err(ConfigError::new(format!(
                "{option} refers to a Java system property, and Ottla has none: write the value itself"
            ))),
            None => check_modules(logins),
        }
    }

    fn server_section(&self, mut sections: Sections) -> Vec<LoginModule> {
        let own = sections.remove(&format!("{}.KafkaServer", self.listener.name.to_ascii_lowercase()));
        own.filter(|logins| !logins.is_empty()).or_else(|| sections.remove("KafkaServer")).unwrap_or_default()
    }

    /// Returns why Java would not find `logins` in a file whose `bytes` Ottla has decoded to `text`. To Java a byte order
    /// mark is a letter, which is harmless in the name of another section.
    fn javas_objection(&self, path: &str, bytes: &[u8], text: &str, logins: &[LoginModule]) -> Option<Violation> {
        let file = format!("the JAAS file {path:?}");
        if let Err(error) = jaas::parse_file_as_java(text) {
            return Some(Violation::new(format!("{file} has single quotes"), error.to_string()));
        }
        let found = jaas::parse_file_as_java(&String::from_utf8_lossy(bytes)).map(|all| self.server_section(all));
        let is_found = found.is_ok_and(|found| found == logins);
        (!is_found).then(|| Violation::new(format!("{file} has a byte order mark"), "save it as UTF-8 without one"))
    }

    fn get(&self, property: &str) -> Option<&str> {
        self.properties.get(&format!("{}.{property}", self.mechanism.to_ascii_lowercase())).map(|text| text.trim())
    }

    fn full_name(&self, property: &str) -> String {
        format!("{}{}.{property}", self.listener.property_prefix(), self.mechanism.to_ascii_lowercase())
    }
}

fn check_modules(logins: Vec<LoginModule>) -> Result<Vec<LoginModule>, ConfigError> {
    match logins.iter().map(|login| &login.module).find(|module| !MODULES.contains(&module.as_str())) {
        Some(module) if module.ends_with("Krb5LoginModule") => {
            Err(ConfigError::new(format!("{module} is for Kerberos, which Ottla does not provide: remove it")))
        }
        Some(module) => Err(ConfigError::new(format!(
            "Ottla cannot load the login module {module}: use one of {}",
            MODULES.join(", ")
        ))),
        None => Ok(logins),
    }
}
