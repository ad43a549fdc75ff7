//! Logical types, and the forms in which a person reads their values: decimals as numbers, and times as in ISO 8601.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::Offset;
use num_bigint::{BigInt, Sign};

use super::super::decimal::Decimal;
use super::super::document::{Fault, Json};
use super::types::{Kind, Primitive, Type};

/// A decimal with more digits is left as bytes, since a JSON number has at most 1,000 characters.
const MAX_SHOWN_PRECISION: usize = 900;

/// A type that names its Java class has no logical type.
const JAVA_CLASS_KEYS: [&str; 4] = ["avro.java.string", "java-class", "java-key-class", "java-element-class"];

const DAY_NANOS: i128 = 86_400_000_000_000;

#[derive(Clone, Copy)]
pub(super) enum LogicalType {
    Decimal {
        precision: usize,
        scale: usize,
    },
    Temporal(Temporal),
    /// A valid one whose values are shown as those of its Avro type.
    Other,
}

/// A count of units since midnight, or since 1970.
#[derive(Clone, Copy)]
pub(super) struct Temporal {
    form: Form,
    unit_nanos: i128,
}

#[derive(Clone, Copy)]
enum Form {
    Date,
    Time,
    Timestamp,
    LocalTimestamp,
}

impl LogicalType {
    /// Like Java, ignores a logical type that is unknown or does not fit its Avro type.
    pub(super) fn of(avro_type: &Type) -> Option<Self> {
        use Primitive::{Bytes, Int, Long, String};
        let temporal = |form, unit_nanos| Some(Self::Temporal(Temporal { form, unit_nanos }));
        let text = |key: &str| avro_type.properties.get(key)?.as_str();
        let name = text("logicalType").filter(|_| JAVA_CLASS_KEYS.iter().all(|key| text(key).is_none()))?;
        match (name, &avro_type.kind) {
            ("decimal", Kind::Primitive(Bytes)) => decimal(avro_type, f64::INFINITY),
            ("decimal", Kind::Fixed(fixed)) => decimal(avro_type, 2f64.log10() * (8.0 * fixed.size as f64 - 1.0)),
            ("date", Kind::Primitive(Int)) => temporal(Form::Date, DAY_NANOS),
            ("time-millis", Kind::Primitive(Int)) => temporal(Form::Time, 1_000_000),
            ("time-micros", Kind::Primitive(Long)) => temporal(Form::Time, 1_000),
            ("timestamp-millis", Kind::Primitive(Long)) => temporal(Form::Timestamp, 1_000_000),
            ("timestamp-micros", Kind::Primitive(Long)) => temporal(Form::Timestamp, 1_000),
            ("timestamp-nanos", Kind::Primitive(Long)) => temporal(Form::Timestamp, 1),
            ("local-timestamp-millis", Kind::Primitive(Long)) => temporal(Form::LocalTimestamp, 1_000_000),
            ("local-timestamp-micros", Kind::Primitive(Long)) => temporal(Form::LocalTimestamp, 1_000),
            ("local-timestamp-nanos", Kind::Primitive(Long)) => temporal(Form::LocalTimestamp, 1),
            ("uuid", Kind::Primitive(String)) | ("big-decimal", Kind::Primitive(Bytes)) => Some(Self::Other),
            ("uuid", Kind::Fixed(fixed)) if fixed.size == 16 => Some(Self::Other),
            _ => None,
        }
    }

    /// The logical type, if its values have a form of their own.
    pub(super) fn shown(avro_type: &Type) -> Option<Self> {
        Self::of(avro_type).filter(|logical| match logical {
            Self::Decimal { precision, .. } => *precision <= MAX_SHOWN_PRECISION,
            Self::Temporal(_) => true,
            Self::Other => false,
        })
    }
}

fn decimal(avro_type: &Type, max_precision: f64) -> Option<LogicalType> {
    let precision: i32 = avro_type.properties.get("precision")?.as_number()?;
    let scale: i32 = avro_type.properties.get("scale").map_or(Some(0), Json::as_number)?;
    let valid = precision > 0 && f64::from(precision) <= max_precision && (0..=precision).contains(&scale);
    valid.then_some(LogicalType::Decimal { precision: precision as usize, scale: scale as usize })
}

/// Prints the two's-complement `bytes` with `scale` digits after the point.
pub(super) fn show_decimal(bytes: &[u8], precision: usize, scale: usize) -> Result<String, Fault> {
    let too_long = || Fault::new(format_args!("the decimal has more than the {precision} digits of its precision"));
    if bytes.is_empty() {
        return Err(Fault::new("the decimal has no bytes"));
    }
    let unscaled = BigInt::from_signed_bytes_be(bytes);
    // A digit is under four bits. This check comes first because printing takes quadratic time.
    if unscaled.bits() > 4 * precision as u64 {
        return Err(too_long());
    }
    let digits = unscaled.magnitude().to_string();
    if digits.len() > precision {
        return Err(too_long());
    }
    let digits = format!("{digits:0>width$}", width = scale + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale);
    let sign = if unscaled.sign() == Sign::Minus { "-" } else { "" };
    Ok(format!("{sign}{whole}{}{fraction}", if scale == 0 { "" } else { "." }))
}

/// The shortest two's-complement bytes of a number, which may be in a string. It is never rounded.
pub(super) fn read_decimal(json: &Json, precision: usize, scale: usize) -> Result<Vec<u8>, Fault> {
    let number = match json {
        Json::String(text) => Json::parse(text).ok().as_ref().and_then(Decimal::of),
        _ => Decimal::of(json),
    };
    let unscaled = number.and_then(|number| number.unscaled(scale, precision));
    unscaled.map(|unscaled| unscaled.to_signed_bytes_be()).ok_or_else(|| {
        let whole = precision - scale;
        Fault::expected(&format!("a number with at most {whole} digits before the point and {scale} after it"), json)
    })
}

impl Temporal {
    /// None if the count is outside a day, or outside the years -9999 to 9999.
    pub(super) fn show(self, count: i64) -> Option<String> {
        let nanos = i128::from(count) * self.unit_nanos;
        let range = Timestamp::MIN.as_nanosecond()..=Timestamp::MAX.as_nanosecond();
        let timestamp = range.contains(&nanos).then(|| Timestamp::from_nanosecond(nanos).ok())??;
        let civil = Offset::UTC.to_datetime(timestamp);
        match self.form {
            Form::Date => Some(civil.date().to_string()),
            Form::Time => (0..DAY_NANOS).contains(&nanos).then(|| civil.time().to_string()),
            Form::Timestamp => Some(timestamp.to_string()),
            Form::LocalTimestamp => Some(civil.to_string()),
        }
    }

    /// The count of units. A time that falls between two of them is refused, not rounded.
    pub(super) fn read(self, text: &str) -> Result<i64, Fault> {
        let utc = |civil: DateTime| Offset::UTC.to_timestamp(civil);
        let (timestamp, example) = match self.form {
            Form::Date => (text.parse().and_then(utc), "a date such as \"2030-01-31\""),
            Form::Time => (
                text.parse().and_then(|time: Time| utc(Date::constant(1970, 1, 1).to_datetime(time))),
                "a time such as \"23:59:00\"",
            ),
            Form::Timestamp => (text.parse(), "a timestamp such as \"2030-01-31T23:59:00Z\""),
            Form::LocalTimestamp => (text.parse().and_then(utc), "a local timestamp such as \"2030-01-31T23:59:00\""),
        };
        let nanos = timestamp.map_err(|_| Fault::expected(example, &text.into()))?.as_nanosecond();
        if nanos % self.unit_nanos != 0 {
            return Err(Fault::new(format_args!("{} is more precise than its type", Json::from(text).excerpt())));
        }
        i64::try_from(nanos / self.unit_nanos).map_err(|_| Fault::new("the time is outside the range of its type"))
    }
}
