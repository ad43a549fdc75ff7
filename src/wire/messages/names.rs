//! The names of Kafka's APIs and error codes, with those that the crate does not know.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;

const APIS: &[(i16, &str)] = &[
    (88, "StreamsGroupHeartbeat"),
    (89, "StreamsGroupDescribe"),
    (93, "StreamsGroupTopologyDescriptionUpdate"),
    (94, "UnregisterController"),
];

const ERRORS: &[(i16, &str)] = &[
    (134, "GroupDeletionFailed"),
    (135, "StreamsTopologyDescriptionUpdateFailed"),
    (136, "ControllerIdNotRegistered"),
];

pub(crate) const CONTROLLER_ID_NOT_REGISTERED: ResponseError = ResponseError::Unknown(136);

/// Returns the key of every API that Kafka has, in no order.
pub(crate) fn api_keys() -> impl Iterator<Item = i16> {
    ApiKey::iter().map(|api| api as i16).chain(APIS.iter().map(|(key, _)| *key))
}

/// Returns a name such as `ListOffsets`, or None if Kafka has no such API.
pub(crate) fn api_name(key: i16) -> Option<String> {
    ApiKey::try_from(key).map_or_else(|()| find(APIS, key), |api| Some(format!("{api:?}")))
}

/// Returns a name such as `NotLeaderOrFollower`, or None if Kafka has no such error.
pub(crate) fn error_name(error: ResponseError) -> Option<String> {
    match error {
        ResponseError::Unknown(code) => find(ERRORS, code),
        known => Some(format!("{known:?}")),
    }
}

fn find(names: &[(i16, &str)], number: i16) -> Option<String> {
    names.iter().find(|(known, _)| *known == number).map(|(_, name)| (*name).to_owned())
}
