//! Values, read and printed as Kafka reads and prints them.

use std::fmt;

use super::java;

/// A property's type. The numbers are those of DescribeConfigs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Boolean = 1,
    String = 2,
    Int = 3,
    Short = 4,
    Long = 5,
    Double = 6,
    List = 7,
    Class = 8,
    Password = 9,
}

/// A parsed value. It prints in the normal form that DescribeConfigs gives.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Value<'a> {
    Boolean(bool),
    Integer(i64),
    Double(f64),
    Text(&'a str),
    List(Vec<&'a str>),
}

impl Kind {
    /// Parses `text`, or gives Kafka's reason for refusing it.
    pub(super) fn parse(self, text: &str) -> Result<Value<'_>, &'static str> {
        let text = java::trim(text);
        let integer = |number: Option<i64>, reason| number.map(Value::Integer).ok_or(reason);
        match self {
            Self::Boolean if text.eq_ignore_ascii_case("true") => Ok(Value::Boolean(true)),
            Self::Boolean if text.eq_ignore_ascii_case("false") => Ok(Value::Boolean(false)),
            Self::Boolean => Err("Expected value to be either true or false"),
            Self::Short => integer(text.parse::<i16>().ok().map(i64::from), "Not a number of type SHORT"),
            Self::Int => integer(text.parse::<i32>().ok().map(i64::from), "Not a number of type INT"),
            Self::Long => integer(text.parse().ok(), "Not a number of type LONG"),
            Self::Double => java::parse_double(text).map(Value::Double).ok_or("Not a number of type DOUBLE"),
            Self::List if text.is_empty() => Ok(Value::List(Vec::new())),
            Self::List => Ok(Value::List(text.split(',').map(str::trim_ascii).collect())),
            Self::String | Self::Class | Self::Password => Ok(Value::Text(text)),
        }
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean(value) => value.fmt(formatter),
            Self::Integer(value) => value.fmt(formatter),
            Self::Double(value) => java::decimal(*value).fmt(formatter),
            Self::Text(value) => value.fmt(formatter),
            Self::List(items) => items.join(",").fmt(formatter),
        }
    }
}

/// Gives a config its typed getters. It must have `fn value(&self, name: &str) -> Option<Value>`.
///
/// Names are literals in Ottla's source, so an unknown name or a wrong type is a bug, and panics.
macro_rules! getters {
    () => {
        /// A number. One that has no value is -1.
        pub fn int(&self, name: &str) -> i64 {
            match self.value(name) {
                Some(Value::Integer(value)) => value,
                None => -1,
                Some(_) => panic!("{name} is not an integer"),
            }
        }

        pub fn bool(&self, name: &str) -> bool {
            let Some(Value::Boolean(value)) = self.value(name) else { panic!("{name} is not a boolean") };
            value
        }

        pub fn string(&self, name: &str) -> Option<&str> {
            let Value::Text(value) = self.value(name)? else { panic!("{name} is not a string") };
            Some(value)
        }

        pub fn list(&self, name: &str) -> Vec<&str> {
            match self.value(name) {
                Some(Value::List(items)) => items,
                None => Vec::new(),
                Some(_) => panic!("{name} is not a list"),
            }
        }
    };
}
pub(super) use getters;

#[cfg(test)]
mod tests {
    use super::*;

    fn normalised(kind: Kind, text: &str) -> Option<String> {
        kind.parse(text).ok().map(|value| value.to_string())
    }

    #[test]
    fn values_print_in_kafkas_normal_form() {
        for (kind, text, expected) in [
            (Kind::Long, " +0100 ", "100"),
            (Kind::Boolean, "TRUE", "true"),
            (Kind::List, " compact , delete", "compact,delete"),
            (Kind::Double, "1", "1.0"),
            (Kind::Double, ".5d", "0.5"),
            (Kind::Double, "0.0001", "1.0E-4"),
            (Kind::Double, "12345678", "1.2345678E7"),
            (Kind::Double, "-Infinity", "-Infinity"),
        ] {
            assert_eq!(normalised(kind, text).as_deref(), Some(expected));
        }
    }

    #[test]
    fn what_java_cannot_parse_is_refused() {
        for (kind, text) in
            [(Kind::Int, "2147483648"), (Kind::Long, "1.0"), (Kind::Double, "nan"), (Kind::Boolean, "1")]
        {
            assert_eq!(normalised(kind, text), None, "{text}");
        }
    }
}
