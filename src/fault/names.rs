//! Kafka's names for APIs and error codes: printing them, and parsing what users type.

use super::RegistryApi;
use crate::wire::{ErrorCode, messages};

pub(crate) fn api_name(key: i16) -> String {
    messages::api_name(key).unwrap_or_else(|| format!("API key {key}"))
}

/// Kafka's name for an error code, such as `NOT_LEADER_OR_FOLLOWER`.
pub(crate) fn error_name(error: ErrorCode) -> String {
    let words = messages::error_name(error).unwrap_or_else(|| format!("{error:?}"));
    let parted = words
        .chars()
        .enumerate()
        .flat_map(|(at, letter)| (at > 0 && letter.is_uppercase()).then_some('_').into_iter().chain([letter]));
    parted.collect::<String>().to_uppercase()
}

pub(super) fn find_api(name: &str, served: &[i16]) -> Result<i16, String> {
    match messages::api_keys().find(|key| normalize(&api_name(*key)) == normalize(name)) {
        Some(key) if served.contains(&key) => Ok(key),
        Some(key) => Err(format!("Ottla does not serve {}, so no request can match", api_name(key))),
        None => {
            let names = served.iter().map(|key| api_name(*key)).chain(RegistryApi::NAMES.map(|it| it.0.to_owned()));
            Err(format!("there is no API {name:?}: did you mean {}?", closest_match(name, names, String::clone)))
        }
    }
}

pub(crate) fn known_errors() -> impl Iterator<Item = ErrorCode> {
    let codes = (-1..=i16::from(u8::MAX)).filter_map(ErrorCode::try_from_code);
    codes.filter(|error| messages::error_name(*error).is_some())
}

pub(super) fn find_error(name: &str) -> Result<ErrorCode, String> {
    let closest = closest_match(name, known_errors(), |error| error_name(*error));
    if normalize(&error_name(closest)) == normalize(name) {
        return Ok(closest);
    }
    Err(format!("there is no Kafka error {name:?}: did you mean {}?", error_name(closest)))
}

/// Returns the candidate whose name is most similar to `name`, for a "did you mean" hint. Panics if there are no
/// candidates.
pub(crate) fn closest_match<T>(
    name: &str,
    candidates: impl IntoIterator<Item = T>,
    name_of: impl Fn(&T) -> String,
) -> T {
    // Truncate the input: no candidate is longer, and the comparison takes quadratic time.
    let name: String = normalize(name).chars().take(64).collect();
    let scored = candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&name, &normalize(&name_of(&candidate))), candidate));
    scored.max_by(|left, right| left.0.total_cmp(&right.0)).expect("there are candidates").1
}

pub(super) fn normalize(name: &str) -> String {
    name.chars().filter(|letter| letter.is_alphanumeric()).collect::<String>().to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_kafkas_in_any_letter_case() {
        assert_eq!(find_error("not_leader_or_follower"), Ok(ErrorCode::NotLeaderOrFollower));
        assert_eq!(error_name(ErrorCode::KafkaStorageError), "KAFKA_STORAGE_ERROR");
        assert_eq!(find_api("OFFSETCOMMIT", &[0, 8]), Ok(8));
        assert_eq!(find_api("UnregisterController", &[94]), Ok(94));
        assert_eq!(find_error("CONTROLLER_ID_NOT_REGISTERED").map(|error| error.code()), Ok(136));
    }

    #[test]
    fn an_unknown_name_is_refused_with_the_nearest() {
        assert!(find_error("NOT_LEADER_FOR_PARTITION").unwrap_err().ends_with("NOT_LEADER_OR_FOLLOWER?"));
        assert!(find_api("Produse", &[0, 1]).unwrap_err().ends_with("Produce?"));
    }
}
