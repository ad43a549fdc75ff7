//! The exact value of a JSON number, as Java's `BigDecimal` has it.

use std::cmp::Ordering;
use std::fmt;

use num_bigint::{BigInt, BigUint};

use super::document::Json;

/// `digits` times ten to the power of `exponent`, where the digits have no zero at either end. Zero has none.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Decimal {
    negative: bool,
    digits: String,
    exponent: i64,
}

impl Decimal {
    /// None if it is no number, or if its exponent is beyond 32 bits.
    pub(super) fn of(json: &Json) -> Option<Self> {
        if let Json::Number(text) = json { Self::parse(text) } else { None }
    }

    /// `text` is a JSON number.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (all, exponent) = digits_and_exponent(text)?;
        let digits = all.trim_end_matches('0').to_owned();
        let exponent = if digits.is_empty() { 0 } else { exponent + (all.len() - digits.len()) as i64 };
        Some(Self { negative: text.starts_with('-') && !digits.is_empty(), digits, exponent })
    }

    pub(super) fn is_zero(&self) -> bool {
        self.digits.is_empty()
    }

    pub(super) fn is_integer(&self) -> bool {
        self.exponent >= 0
    }

    /// The count of significant digits.
    pub(super) fn precision(&self) -> usize {
        self.digits.len()
    }

    /// The number, if it is an integer of no more digits than one of 64 bits can have.
    pub(super) fn to_integer(&self) -> Option<i128> {
        self.unscaled(0, u64::MAX.ilog10() as usize + 1)?.try_into().ok()
    }

    /// `divisor` is not zero.
    pub(super) fn is_multiple_of(&self, divisor: &Self) -> bool {
        let (Ok(digits), Ok(modulus)) = (self.digits.parse::<BigUint>(), divisor.digits.parse::<BigUint>()) else {
            return self.is_zero();
        };
        // Digits that end in no zero are no multiple of ten, so the divisor cannot have the larger exponent.
        let Ok(zeros) = u64::try_from(self.exponent - divisor.exponent) else { return false };
        // More zeros than the divisor has bits add no factor that it has.
        digits * BigUint::from(10u8).pow(zeros.min(modulus.bits()) as u32) % modulus == BigUint::ZERO
    }

    /// The number times ten to the power of `scale`, if that is an integer of at most `precision` digits.
    pub(super) fn unscaled(&self, scale: usize, precision: usize) -> Option<BigInt> {
        if self.is_zero() {
            return Some(BigInt::ZERO);
        }
        let zeros = usize::try_from(self.exponent + scale as i64).ok()?;
        let sign = if self.negative { "-" } else { "" };
        (self.digits.len() + zeros <= precision)
            .then(|| format!("{sign}{}{}", self.digits, "0".repeat(zeros)).parse().ok())?
    }
}

impl From<usize> for Decimal {
    fn from(count: usize) -> Self {
        Self::parse(&count.to_string()).expect("it has no exponent")
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        let magnitude = |it: &Self| (!it.is_zero(), it.digits.len() as i64 + it.exponent);
        let absolute = magnitude(self).cmp(&magnitude(other)).then_with(|| self.digits.cmp(&other.digits));
        other.negative.cmp(&self.negative).then(if self.negative { absolute.reverse() } else { absolute })
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Prints one text for each value.
impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}0{}e{}", if self.negative { "-" } else { "" }, self.digits, self.exponent)
    }
}

/// A JSON number as `BigDecimal.toString` prints it. The digits stay, so `1.50` does, and `1e3` becomes `1E+3`.
pub(super) fn as_java_prints(text: &str) -> String {
    let Some((digits, exponent)) = digits_and_exponent(text) else { return text.to_owned() };
    let sign = if text.starts_with('-') && !digits.is_empty() { "-" } else { "" };
    let digits = if digits.is_empty() { "0" } else { &digits };
    let adjusted = exponent + digits.len() as i64 - 1;
    let point = |(whole, fraction): (&str, &str)| {
        format!("{sign}{whole}{}{fraction}", if fraction.is_empty() { "" } else { "." })
    };
    if exponent > 0 || adjusted < -6 {
        return format!("{}E{adjusted:+}", point(digits.split_at(1)));
    }
    let scale = exponent.unsigned_abs() as usize;
    let padded = format!("{digits:0>width$}", width = scale + 1);
    point(padded.split_at(padded.len() - scale))
}

/// All the digits of a JSON number but its leading zeros, and the power of ten that the last one stands for.
fn digits_and_exponent(text: &str) -> Option<(String, i64)> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{whole}{fraction}").trim_start_matches(['-', '0']).to_owned();
    Some((digits, i64::from(exponent.parse::<i32>().ok()?) - fraction.len() as i64))
}
