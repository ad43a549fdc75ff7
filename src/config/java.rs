//! Java's ways with text, where they show in what Kafka takes and prints.

use std::fmt::{Debug, UpperExp};

use regex::Regex;

/// Java trims control characters along with spaces.
pub(super) fn trim(text: &str) -> &str {
    text.trim_matches(|character| character <= ' ')
}

/// Java allows a type suffix, and has one spelling for each special value.
pub(super) fn parse_double(text: &str) -> Option<f64> {
    if matches!(text.trim_start_matches(['+', '-']), "NaN" | "Infinity") {
        return text.parse().ok();
    }
    let number = text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text);
    number.parse().ok().filter(|_| number.contains(|character: char| character.is_ascii_digit()))
}

/// A `double` or a `float` as `toString` gives it.
pub(crate) fn decimal(number: impl Into<f64> + UpperExp + Debug + Copy) -> String {
    let size = number.into().abs();
    if !size.is_finite() || size == 0.0 || (1e-3..1e7).contains(&size) {
        return format!("{number:?}").replace("inf", "Infinity");
    }
    let scientific = format!("{number:E}");
    if scientific.contains('.') { scientific } else { scientific.replace('E', ".0E") }
}

/// An expression that, like `String.matches`, must match a whole text.
pub(crate) fn whole_match(pattern: &str) -> Result<Regex, regex::Error> {
    // It must stand alone first, or `a)(b` would pass inside the anchors.
    Regex::new(pattern).and_then(|_| Regex::new(&format!("^(?:{pattern})$")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_print_as_in_java() {
        let printed = [0.0, 1024.0, 0.5, 1e7, 10_485_760.0, 0.0001, f64::NEG_INFINITY, f64::NAN].map(decimal);
        assert_eq!(printed, ["0.0", "1024.0", "0.5", "1.0E7", "1.048576E7", "1.0E-4", "-Infinity", "NaN"]);
        assert_eq!(decimal(0.1_f32), "0.1");
    }
}
