//! The exact value of a JSON number, as Java's `BigDecimal` has it.

use num_bigint::BigInt;

use super::document::Json;

/// `digits` times ten to the power of `exponent`, where the digits have no zero at either end. Zero has none.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Decimal {
    negative: bool,
    digits: String,
    exponent: i64,
}

impl Decimal {
    /// None if it is no number, or if its exponent is beyond 32 bits.
    pub(super) fn of(json: &Json) -> Option<Self> {
        let Json::Number(text) = json else { return None };
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = format!("{}{fraction}", whole.trim_start_matches('-'));
        let zeros = all.len() - all.trim_end_matches('0').len();
        let exponent = i64::from(exponent.parse::<i32>().ok()?) - fraction.len() as i64 + zeros as i64;
        let digits = all.trim_matches('0').to_owned();
        let is_zero = digits.is_empty();
        Some(Self { negative: text.starts_with('-') && !is_zero, digits, exponent: if is_zero { 0 } else { exponent } })
    }

    /// The number times ten to the power of `scale`, if that is an integer of at most `precision` digits.
    pub(super) fn unscaled(&self, scale: usize, precision: usize) -> Option<BigInt> {
        if self.digits.is_empty() {
            return Some(BigInt::ZERO);
        }
        let zeros = usize::try_from(self.exponent + scale as i64).ok()?;
        let sign = if self.negative { "-" } else { "" };
        (self.digits.len() + zeros <= precision)
            .then(|| format!("{sign}{}{}", self.digits, "0".repeat(zeros)).parse().ok())?
    }
}
