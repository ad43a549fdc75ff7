//! Reads a JSON number as a `float` or a `double`, without losing a digit of it.

use std::fmt::{Debug, LowerExp};
use std::str::FromStr;

use super::decimal::Decimal;
use super::document::{Fault, excerpt};

/// The strings for the values that JSON has no number for.
pub(super) const NOT_FINITE: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

pub(super) trait Float: FromStr + Into<f64> + Copy + Debug + LowerExp {
    /// The name of the type in Avro and in Protobuf.
    const NAME: &str;
}

impl Float for f32 {
    const NAME: &str = "float";
}

impl Float for f64 {
    const NAME: &str = "double";
}

/// The value nearest to the JSON number `text`, unless the number is beyond the type's range.
pub(super) fn nearest<T: Float>(text: &str) -> Result<T, Fault> {
    let finite = text.parse().ok().filter(|value: &T| (*value).into().is_finite());
    finite.ok_or_else(|| Fault::new(format_args!("{} is outside the range of a {}", excerpt(text), T::NAME)))
}

/// The nearest value, if it prints as the same number: in its shortest form, or with as many digits as `text` has.
/// So a `float` holds 0.1 and 0.100000001, but not 0.100000002 or 16777217.
pub(super) fn read<T: Float>(text: &str) -> Result<T, Fault> {
    let value: T = nearest(text)?;
    let is_held = Decimal::parse(text).is_some_and(|number| {
        let is_number = |printed: String| Decimal::parse(&printed).as_ref() == Some(&number);
        let decimals = number.precision().saturating_sub(1);
        is_number(format!("{value:e}")) || is_number(format!("{value:.decimals$e}"))
    });
    if !is_held {
        return Err(Fault::new(format_args!("a {} would round {} to {value:?}", T::NAME, excerpt(text))));
    }
    Ok(value)
}

/// Whether `text` is a whole number of up to 20 digits whose nearest value is another one. That value may still print
/// as `text`: the `float` 123456792 is shown as 123456790.0.
pub(super) fn changes_integer<T: Float>(text: &str) -> bool {
    let integer = Decimal::parse(text).and_then(|number| number.to_integer());
    integer.is_some_and(|integer| nearest::<T>(text).is_ok_and(|value| value.into() as i128 != integer))
}
