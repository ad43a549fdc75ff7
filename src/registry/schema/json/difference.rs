//! The changes to a JSON Schema that are refused, with Confluent's name and message for each.

use super::super::Comparison;
use super::keywords::Limit;

/// An object's properties, or a tuple's items. The same rules apply to both.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Member {
    Property,
    Item,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Difference {
    SchemaAdded,
    /// The first of each is the start of its name, such as `PATTERN`.
    KeywordAdded(&'static str),
    ValueChanged(&'static str),
    TypeChanged(&'static str),
    Narrowed(&'static str),
    Extended(&'static str),
    TypeNarrowed,
    MultipleOfExpanded,
    LimitAdded(Limit),
    LimitTightened(Limit),
    /// `additional...` or `unevaluated...` has become `false`, or has become a schema.
    OthersForbidden {
        member: Member,
        unevaluated: bool,
    },
    OthersNarrowed {
        member: Member,
        unevaluated: bool,
    },
    PropertyAddedToOpen {
        required: bool,
        has_default: bool,
    },
    ItemAddedToOpen,
    RequiredPropertyAddedToUnopen,
    RemovedFromClosed(Member),
    AddedNotCovered(Member),
    RemovedNotCovered(Member),
}

impl Difference {
    /// Whether the `LENIENT` policy allows it.
    pub(super) fn is_lenient(self) -> bool {
        match self {
            Self::PropertyAddedToOpen { required, has_default } => !required || has_default,
            Self::OthersForbidden { member, .. }
            | Self::OthersNarrowed { member, .. }
            | Self::RemovedFromClosed(member)
            | Self::AddedNotCovered(member)
            | Self::RemovedNotCovered(member) => member == Member::Property,
            _ => false,
        }
    }

    /// The quotes do not pair up in Confluent's message either.
    pub(super) fn message(self, path: &str, comparison: Comparison) -> String {
        format!("{{errorType:\"{}\", description:\"{}'}}", self.name(), self.description(path, comparison))
    }

    fn name(self) -> String {
        let one = |member| if member == Member::Property { "PROPERTY" } else { "ITEM" };
        let others = |member, unevaluated| {
            let members = if member == Member::Property { "PROPERTIES" } else { "ITEMS" };
            format!("{}_{members}", if unevaluated { "UNEVALUATED" } else { "ADDITIONAL" })
        };
        match self {
            Self::SchemaAdded => "SCHEMA_ADDED".into(),
            Self::KeywordAdded(what) => format!("{what}_ADDED"),
            Self::ValueChanged(what) | Self::TypeChanged(what) => format!("{what}_CHANGED"),
            Self::Narrowed(what) => format!("{what}_NARROWED"),
            Self::Extended(what) => format!("{what}_EXTENDED"),
            Self::TypeNarrowed => "TYPE_NARROWED".into(),
            Self::MultipleOfExpanded => "MULTIPLE_OF_EXPANDED".into(),
            Self::LimitAdded(limit) => format!("{}_ADDED", upper_snake_case(limit.keyword())),
            Self::LimitTightened(limit) => {
                format!(
                    "{}_{}",
                    upper_snake_case(limit.keyword()),
                    if limit.is_upper() { "DECREASED" } else { "INCREASED" }
                )
            }
            Self::OthersForbidden { member, unevaluated } => format!("{}_REMOVED", others(member, unevaluated)),
            Self::OthersNarrowed { member, unevaluated } => format!("{}_NARROWED", others(member, unevaluated)),
            Self::PropertyAddedToOpen { required, has_default } => {
                let property = match (required, has_default) {
                    (false, _) => "OPTIONAL_PROPERTY",
                    (true, false) => "REQUIRED_PROPERTY",
                    (true, true) => "REQUIRED_PROPERTY_WITH_DEFAULT",
                };
                format!("{property}_ADDED_TO_OPEN_CONTENT_MODEL")
            }
            Self::ItemAddedToOpen => "ITEM_ADDED_TO_OPEN_CONTENT_MODEL".into(),
            Self::RequiredPropertyAddedToUnopen => "REQUIRED_PROPERTY_ADDED_TO_UNOPEN_CONTENT_MODEL".into(),
            Self::RemovedFromClosed(member) => format!("{}_REMOVED_FROM_CLOSED_CONTENT_MODEL", one(member)),
            Self::AddedNotCovered(member) => {
                format!("{}_ADDED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL", one(member))
            }
            Self::RemovedNotCovered(member) => {
                format!("{}_REMOVED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL", one(member))
            }
        }
    }

    fn description(self, path: &str, comparison: Comparison) -> String {
        let (reader, writer) = comparison.ages();
        let value = |relation| {
            format!(
                "The value at path '{path}' in the {reader} schema is {relation} than its value in the {writer} schema"
            )
        };
        let elements = |relation| {
            format!(
                "An array or combined type at path '{path}' has {relation} elements in the {reader} schema than the \
                 {writer} schema"
            )
        };
        match self {
            // Confluent gives no description of an added schema.
            Self::SchemaAdded | Self::KeywordAdded(_) | Self::LimitAdded(_) | Self::OthersForbidden { .. } => {
                format!("The keyword at path '{path}' in the {reader} schema is not present in the {writer} schema")
            }
            Self::LimitTightened(limit) if limit.is_upper() => value("less"),
            Self::LimitTightened(_) | Self::MultipleOfExpanded => value("more"),
            Self::ValueChanged(_) => {
                format!("The value at path '{path}' is different between the {reader} and {writer} schema")
            }
            Self::TypeChanged(_) | Self::TypeNarrowed => {
                format!("A type at path '{path}' is different between the {reader} schema and the {writer} schema")
            }
            Self::Narrowed(_) | Self::OthersNarrowed { .. } => elements("fewer"),
            Self::Extended(_) => elements("more"),
            Self::PropertyAddedToOpen { .. } | Self::ItemAddedToOpen => format!(
                "The {reader} schema has an open content model and has a property or item at path '{path}' which is \
                 missing in the {writer} schema"
            ),
            Self::RequiredPropertyAddedToUnopen => format!(
                "The {reader} schema has an unopen content model and has a required property at path '{path}' which is \
                 missing in the {writer} schema"
            ),
            Self::RemovedFromClosed(_) => format!(
                "The {reader} has a closed content model and is missing a property or item present at path '{path}' in \
                 the {writer} schema"
            ),
            Self::AddedNotCovered(_) => format!(
                "The {reader} schema has a property or item at path '{path}' which is missing in the {writer} schema and \
                 is not covered by its partially open content model"
            ),
            Self::RemovedNotCovered(_) => format!(
                "A property or item is missing in the {reader} schema but present at path '{path}' in the {writer} \
                 schema and is not covered by its partially open content model"
            ),
        }
    }
}

fn upper_snake_case(keyword: &str) -> String {
    let letters = keyword.chars().flat_map(|letter| [letter.is_ascii_uppercase().then_some('_'), Some(letter)]);
    letters.flatten().collect::<String>().to_uppercase()
}
