//! The rules for bounds, numbers, strings and lists of values. `old` is the writer's schema and `new` the reader's.

use std::collections::BTreeSet;

use super::super::super::limits::Exceeded;
use super::super::difference::Difference;
use super::super::keywords::Number;
use super::super::structure::{Limits, NumberRules, StringRules};
use super::{Checker, Step, Verdict};

impl Checker<'_> {
    /// A bound may be dropped or loosened. Each keyword is compared only with itself.
    pub(super) fn limits(&mut self, old: &Limits<'_>, new: &Limits<'_>) -> bool {
        let mut allowed = true;
        for (&limit, bound) in new {
            let difference = match old.get(&limit).map(|old| bound.value.cmp(&old.value)) {
                None => Difference::LimitAdded(limit),
                Some(order) if order.is_ne() && order.is_lt() == limit.is_upper() => Difference::LimitTightened(limit),
                Some(_) => continue,
            };
            allowed &= self.refuse(&[Step::Key(limit.keyword())], difference);
        }
        allowed
    }

    pub(super) fn numbers(&mut self, old: &NumberRules<'_>, new: &NumberRules<'_>) -> bool {
        let multiple = multiple_of(old.multiple_of, new.multiple_of);
        self.limits(&old.limits, &new.limits)
            & multiple.is_none_or(|difference| self.refuse(&[Step::Key("multipleOf")], difference))
            & (old.is_integer || !new.is_integer || self.refuse(&[], Difference::TypeNarrowed))
    }

    pub(super) fn strings(&mut self, old: &StringRules<'_>, new: &StringRules<'_>) -> Verdict {
        self.spend_on_keys(new.pattern)?;
        let pattern = match (old.pattern, new.pattern) {
            (None, Some(_)) => Some(Difference::KeywordAdded("PATTERN")),
            (Some(old), Some(new)) if old != new => Some(Difference::ValueChanged("PATTERN")),
            _ => None,
        };
        Ok(self.limits(&old.limits, &new.limits)
            & pattern.is_none_or(|difference| self.refuse(&[Step::Key("pattern")], difference)))
    }

    pub(super) fn enums(&mut self, keyword: &'static str, old: &BTreeSet<String>, new: &BTreeSet<String>) -> Verdict {
        self.spend_on_keys(old.iter().chain(new).map(String::as_str))?;
        let difference = match (old.is_subset(new), new.is_subset(old)) {
            (true, _) => return Ok(true),
            (false, true) => Difference::Narrowed("ENUM_ARRAY"),
            (false, false) => Difference::TypeChanged("ENUM_ARRAY"),
        };
        Ok(self.refuse(&[Step::Key(keyword)], difference))
    }

    /// Takes the steps for looking up or comparing these texts.
    pub(super) fn spend_on_keys<'k>(&mut self, keys: impl IntoIterator<Item = &'k str>) -> Result<(), Exceeded> {
        keys.into_iter().try_for_each(|key| self.budget.spend(1 + key.len() / 256))
    }
}

/// The new divisor must divide the old one. Confluent drops their fractions first, and fails on one below 1.
fn multiple_of(old: Option<&Number>, new: Option<&Number>) -> Option<Difference> {
    let new = new?;
    let Some(old) = old else { return Some(Difference::KeywordAdded("MULTIPLE_OF")) };
    let whole = |number: &Number| number.text.parse::<f64>().map_or(0, |number| i64::from(number as i32));
    match (whole(old), whole(new)) {
        _ if old.text == new.text => None,
        (old, new) if new.checked_rem(old) == Some(0) => Some(Difference::MultipleOfExpanded),
        (old, new) if old != 0 && old.checked_rem(new) == Some(0) => None,
        _ => Some(Difference::ValueChanged("MULTIPLE_OF")),
    }
}
