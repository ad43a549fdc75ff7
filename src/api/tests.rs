//! Dispatch with a gate, which no listener has of its own yet.

use std::sync::Arc;

use bytes::{Buf, BytesMut};
use kafka_protocol::messages::create_topics_request::CreatableTopic;
use kafka_protocol::messages::{CreateTopicsRequest, DescribeLogDirsRequest, RequestHeader, ResponseHeader};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};

use super::access::Gate;
use super::convert::topic_name;
use super::{Operation, Resource, Session, dispatch};
use crate::cluster::Nodes;
use crate::config::{Options, Settings};
use crate::host::Host;
use crate::host::disk::MemoryDisk;
use crate::wire::{BrokerId, ErrorCode};

struct Forbid(Resource<'static>);

impl Gate for Forbid {
    fn check(&self, _: &Session, _: Operation, resource: Resource<'_>) -> Result<(), ErrorCode> {
        if resource == self.0 { Err(ErrorCode::PolicyViolation) } else { Ok(()) }
    }
}

async fn session_without(resource: Resource<'static>) -> Session {
    let settings = Settings { listeners: Vec::new(), ..Settings::resolve(&[Options::default()]).unwrap() };
    let host = Host { disk: Arc::new(MemoryDisk::default()), ..Host::system() };
    let nodes = Nodes::start(&settings, "/data".as_ref(), host).await.unwrap();
    let (broker, address) = (nodes.broker(BrokerId(1)).unwrap(), "127.0.0.1:1".parse().unwrap());
    Session { gates: vec![Arc::new(Forbid(resource))], ..Session::new(broker, "PLAINTEXT".into(), address, address) }
}

async fn call<R: Request>(session: &Session, request: R) -> R::Response {
    let (version, mut frame) = (R::VERSIONS.max, BytesMut::new());
    let header = RequestHeader::default().with_request_api_key(R::KEY).with_request_api_version(version);
    header.encode(&mut frame, R::header_version(version)).unwrap();
    request.encode(&mut frame, version).unwrap();
    let mut answer = dispatch(session, frame.freeze()).await.unwrap().unwrap().bytes.freeze();
    answer.advance(4);
    ResponseHeader::decode(&mut answer, R::Response::header_version(version)).unwrap();
    R::Response::decode(&mut answer, version).unwrap()
}

#[tokio::test]
async fn a_refused_item_has_no_effect_and_leaves_the_others_alone() {
    let session = session_without(Resource::Topic("secret")).await;
    let topic =
        |name| CreatableTopic::default().with_name(topic_name(name)).with_num_partitions(1).with_replication_factor(1);

    let answer = call(&session, CreateTopicsRequest::default().with_topics(vec![topic("secret"), topic("open")])).await;

    let codes: Vec<_> = answer.topics.iter().map(|topic| topic.error_code).collect();
    assert_eq!(codes, [ErrorCode::PolicyViolation.code(), 0]);
    assert_eq!(Vec::from_iter(session.broker.image().topics().map(|topic| &*topic.name)), ["open"]);
}

#[tokio::test]
async fn a_refused_request_is_answered_in_its_own_shape() {
    let session = session_without(Resource::Cluster).await;

    let answer = call(&session, DescribeLogDirsRequest::default()).await;

    assert_eq!((answer.error_code, answer.results.len()), (ErrorCode::PolicyViolation.code(), 0));
}
