//! The values of `share.auto.offset.reset`, like Kafka's `ShareGroupAutoOffsetResetStrategy`.

use std::sync::LazyLock;

use regex::Regex;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum OffsetResetStrategy {
    Earliest,
    Latest,
    /// The first record that is at most this many milliseconds old.
    ByDuration(i64),
}

impl OffsetResetStrategy {
    pub fn parse(text: &str) -> Option<Self> {
        match text {
            "earliest" => Some(Self::Earliest),
            "latest" => Some(Self::Latest),
            _ => duration_ms(text.strip_prefix("by_duration:")?).map(Self::ByDuration),
        }
    }
}

/// Parses an ISO 8601 duration as Java does. One that is too long for its type counts as the longest.
fn duration_ms(text: &str) -> Option<i64> {
    static DURATION: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^(?i-u)\+?P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:[.,]\d{0,9})?)S)?)?$")
            .expect("a valid pattern")
    });
    let parts = DURATION.captures(text).filter(|_| !text.ends_with(['P', 'p', 'T', 't']))?;
    let in_ms = |(index, unit_ms): (usize, f64)| {
        parts.get(index).map_or(Some(0.0), |part| Some(part.as_str().replace(',', ".").parse::<f64>().ok()? * unit_ms))
    };
    (1..).zip([86_400_000.0, 3_600_000.0, 60_000.0, 1000.0]).map(in_ms).sum::<Option<f64>>().map(|ms| ms as i64)
}

#[cfg(test)]
mod tests {
    use super::OffsetResetStrategy::{self, ByDuration};

    #[test]
    fn a_duration_adds_up_its_parts() {
        assert_eq!(OffsetResetStrategy::parse("by_duration:P1DT2H3M4,5S"), Some(ByDuration(93_784_500)));
        assert_eq!(OffsetResetStrategy::parse("by_duration:pt0s"), Some(ByDuration(0)));
        for invalid in ["by_duration:P", "by_duration:P1DT", "by_duration:-PT1S", "by_duration:P1Y", "none"] {
            assert_eq!(OffsetResetStrategy::parse(invalid), None, "{invalid}");
        }
    }
}
