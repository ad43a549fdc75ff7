//! UnregisterController.

use kafka_protocol::protocol::StrBytes;

api!(key 94, versions 0..=0, flexible from 0: UnregisterControllerRequest => UnregisterControllerResponse);

declare! {
    UnregisterControllerRequest {
        controller_id: i32,
    }
}

declare! {
    UnregisterControllerResponse {
        throttle_time_ms: i32,
        error_code: i16,
        error_message: Option<StrBytes> = Some(StrBytes::new()),
    }
}
