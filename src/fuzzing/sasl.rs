//! Fuzzes SASL. The input is a mechanism's name, followed by the client's tokens. Each chunk is also parsed as JAAS
//! text.

use std::sync::{Arc, LazyLock};
use std::time::Instant;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use kafka_protocol::messages::ApiKey;

use super::{join_chunks, split_chunks};
use crate::config::{ClusterSettings, StartupOptions};
use crate::host::Now;
use crate::security::sasl::{AuthenticationStatus, SaslConfig, SaslServerAuthenticator, TokenFraming};
use crate::security::{ScramMechanism, SecurityByListener, jaas};

const PASSWORD: &str = "secret";
const LOGIN: &str = r#"org.apache.kafka.common.security.plain.PlainLoginModule required a=b user_ann="s\"\101\n";"#;

static SASL_CONFIG: LazyLock<Arc<SaslConfig>> = LazyLock::new(|| {
    let set = vec!["sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER".parse().unwrap()];
    let options = StartupOptions { set, sasl_users: vec![format!("ann:{PASSWORD}")], ..StartupOptions::default() };
    let listener_security =
        SecurityByListener::load(&ClusterSettings::resolve(&[options]).unwrap(), "/".as_ref(), std::iter::empty());
    listener_security.unwrap().for_listener("PLAINTEXT").sasl.clone().unwrap()
});

pub(super) fn run(input: &[u8]) {
    for text in split_chunks(input).map(String::from_utf8_lossy) {
        drop((jaas::parse(&text), jaas::parse_file(&text)));
    }

    let mut connection = SaslServerAuthenticator::new(SASL_CONFIG.clone());
    let mut tokens = split_chunks(input);
    let mechanism = String::from_utf8_lossy(tokens.next().unwrap_or_default());
    let now = Now { wall_ms: 10_000, instant: Instant::now() };
    let _ = connection.handshake(&mechanism, TokenFraming::SaslAuthenticate);
    for token in tokens {
        connection.check_frame(Some(ApiKey::SaslAuthenticate as i16), now.instant);
        // The broker's nonce is random, so no input can contain a valid SCRAM proof for this credential.
        let credential = |_: &str, hash: ScramMechanism| Some(hash.credential(PASSWORD.as_bytes(), b"salt", 4096));
        drop(connection.evaluate_token(token, credential, now, Default::default()));
    }

    // Only the right password may authenticate. OAUTHBEARER is the exception, since its unsecured tokens are not
    // verified.
    if matches!(connection.status(), AuthenticationStatus::Authenticated(_)) && mechanism != "OAUTHBEARER" {
        assert!(mechanism == "PLAIN" && String::from_utf8_lossy(input).contains(&format!("ann\0{PASSWORD}")));
    }
}

pub(super) fn seeds() -> Vec<Vec<u8>> {
    let claims = r#"{"sub":"ann","iat":1.5,"exp":60,"scope":["a"]}"#;
    let [header, claims] = [r#"{"alg":"none"}"#, claims].map(|json| BASE64_URL_SAFE_NO_PAD.encode(json));
    let bearer = format!("n,a=ann,\x01auth=Bearer {header}.{claims}.\x01trace=1\x01\x01");
    vec![
        join_chunks(["PLAIN", &format!("ann\0ann\0{PASSWORD}")]),
        join_chunks(["SCRAM-SHA-256", "n,,n=ann,r=abc", "c=biws,r=abc,p=AAAA"]),
        join_chunks(["SCRAM-SHA-512", "n,a=a=2Cb,m=x,n=a=2Cb,r=abc,tokenauth=false", "c=biws,r=abc,x=y,p=AAAA"]),
        join_chunks(["OAUTHBEARER", &bearer, "\x01"]),
        join_chunks([LOGIN]),
        join_chunks([format!(
            "// users\nKafkaServer {{ /* one */ {LOGIN} }};\n\"KafkaClient\" {{ {LOGIN} {LOGIN} }};"
        )]),
    ]
}
