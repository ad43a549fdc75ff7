//! Requests on a SASL listener, before and after authentication.

use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::messages::{ApiKey, ApiVersionsRequest, SaslAuthenticateRequest, SaslHandshakeRequest};

use crate::api::{ClientSession, dispatch, samples, table};
use crate::broker::ConnectionHandle;
use crate::cluster::ClusterState;
use crate::config::{Address, ClusterSettings, StartupOptions};
use crate::fault::api_name;
use crate::host::Host;
use crate::host::disk::MemoryDisk;
use crate::release::KafkaVersion;
use crate::security::sasl::{AuthenticationStatus, SaslServerAuthenticator};
use crate::wire::{BrokerId, ErrorCode};

async fn start(release: KafkaVersion) -> Arc<ClusterState> {
    let options = StartupOptions {
        kafka_version: Some(release),
        listen: Some(Address::loopback(0)),
        sasl_users: vec!["a:secret".into()],
        ..StartupOptions::default()
    };
    let host = Host { disk: Arc::new(MemoryDisk::default()), ..Host::system() };
    ClusterState::start(&ClusterSettings::resolve(&[options]).unwrap(), "/data".as_ref(), host).await.unwrap()
}

async fn session_after(cluster: &ClusterState, frames: &[Bytes]) -> ClientSession {
    let broker = cluster.lifecycle.broker(BrokerId(1)).await.unwrap();
    let address = "127.0.0.1:1".parse().unwrap();
    let mut session = ClientSession::new(broker, "PLAINTEXT".into(), address, address, ConnectionHandle::new(|| true));
    session.sasl = cluster
        .lifecycle
        .listener_security
        .for_listener("PLAINTEXT")
        .sasl
        .clone()
        .map(|offer| Box::new(SaslServerAuthenticator::new(offer).into()));
    for frame in frames {
        assert!(dispatch(&session, frame.clone()).await.into_result().unwrap().is_some());
    }
    session
}

fn handshake(mechanism: &'static str, version: i16) -> Bytes {
    samples::encode_request(&SaslHandshakeRequest::default().with_mechanism(mechanism.into()), version)
}

fn token(token: &'static str) -> Bytes {
    samples::encode_request(&SaslAuthenticateRequest::default().with_auth_bytes(token.into()), 2)
}

#[tokio::test]
async fn nothing_but_api_versions_and_the_sasl_exchange_is_served_before_authentication() {
    for release in KafkaVersion::ALL {
        check_each_stage(release).await;
    }
}

async fn check_each_stage(release: KafkaVersion) {
    use ApiKey::{ApiVersions, SaslAuthenticate, SaslHandshake};
    let cluster = start(release).await;
    let broker = cluster.lifecycle.broker(BrokerId(1)).await.unwrap();
    broker.auto_create_topic(samples::NAME).unwrap();
    let topic = broker.image().topic(samples::NAME).unwrap().id;
    let changes = broker.image().version;
    let stages = [
        (vec![], &[ApiVersions, SaslHandshake][..]),
        (vec![samples::encode_request(&ApiVersionsRequest::default(), 0)], &[SaslHandshake]),
        (vec![handshake("PLAIN", 0)], &[]),
        (vec![handshake("PLAIN", 1)], &[SaslAuthenticate]),
        (vec![handshake("SCRAM-SHA-256", 1), token("n,,n=a,r=nonce")], &[SaslAuthenticate]),
        (vec![handshake("PLAIN", 1), token("\0a\0wrong")], &[]),
        (vec![handshake("GSSAPI", 1)], &[]),
    ];

    for (stage, (frames, served)) in stages.iter().enumerate() {
        for entry in table::entries().filter(|entry| served.iter().all(|api| *api as i16 != entry.key)) {
            for version in entry.versions(release) {
                let session = session_after(&cluster, frames).await;
                let response = dispatch(&session, (entry.sample)(version, topic)).await.into_result().unwrap();

                let place = format!("{} v{version} at stage {stage}", api_name(entry.key));
                assert!(matches!(session.sasl_status(), Some(AuthenticationStatus::Failed(_))), "{place}");
                // Between a version 1 handshake and the last token, Kafka sends the API's own error response.
                assert_eq!(response.is_some(), served.contains(&SaslAuthenticate), "{place}");
                if let Some(response) = response {
                    let codes = (entry.decode_error_codes)(response.bytes.freeze(), version);
                    let is_refused = codes.contains(&ErrorCode::IllegalSaslState.code());
                    assert!(
                        response.file_ranges.is_empty() && (is_refused || place.starts_with("DescribeLogDirs")),
                        "{place}"
                    );
                }
            }
        }
    }
    assert_eq!(broker.image().version, changes);

    let session = session_after(&cluster, &[handshake("PLAIN", 1), token("\0a\0secret")]).await;
    let metadata = table::find(ApiKey::Metadata as i16).unwrap();
    let response = dispatch(&session, (metadata.sample)(12, topic)).await.into_result().unwrap().unwrap();
    assert_eq!((metadata.decode_error_codes)(response.bytes.freeze(), 12), [0; 3]);
}
