//! The rules for objects and arrays. `old` is the writer's schema and `new` the reader's.
//!
//! A property or a tuple's item that only one schema lists is compared with what the other says of unlisted ones: its
//! content model.

use super::super::super::limits::Exceeded;
use super::super::difference::{Difference, Member};
use super::super::keywords::Limit;
use super::super::pattern::Pattern;
use super::super::structure::{Additional, ArrayRules, Child, Kind, ObjectRules, Others};
use super::{Checker, Place, Step, Verdict};

/// A schema's rules, with the place that they are at.
type At<'a, T> = (Place<'a>, &'a T);

/// What a schema says of one property or item that it does not list.
enum ContentModel<'a> {
    Open,
    /// The member must match this schema.
    Partial(Place<'a>),
    Closed,
    /// A pattern could not be run on the property's name.
    Unknown,
}

impl<'a> Checker<'a> {
    pub(super) fn objects(&mut self, writer: At<'a, ObjectRules<'a>>, reader: At<'a, ObjectRules<'a>>) -> Verdict {
        let (old, new) = (writer.1, reader.1);
        let mut allowed = self.required(old, new)?;
        let added = new.properties.keys().filter(|name| !old.properties.contains_key(*name));
        for &name in old.properties.keys().chain(added) {
            if self.is_settled(allowed) {
                return Ok(false);
            }
            allowed &= self.property(name, writer, reader)?;
        }
        Ok(allowed
            & self.dependencies(writer, reader)?
            & self.others(Member::Property, (writer.0, &old.others), (reader.0, &new.others))?
            & self.limits(&old.limits, &new.limits))
    }

    /// Only a property that both schemas list counts here. It may become required if it has a default.
    fn required(&mut self, old: &ObjectRules<'a>, new: &ObjectRules<'a>) -> Verdict {
        self.spend_on_keys(new.required.iter().copied())?;
        let mut allowed = true;
        for &name in new.required.iter().filter(|name| !old.required.contains(*name)) {
            if old.properties.contains_key(name)
                && new.properties.get(name).is_some_and(|it| !it.annotations.has_default)
            {
                let steps = [Step::Key("required"), Step::Key(name)];
                allowed &= self.refuse(&steps, Difference::KeywordAdded("REQUIRED_ATTRIBUTE"));
            }
        }
        Ok(allowed)
    }

    fn property(
        &mut self,
        name: &'a str,
        (writer, old): At<'a, ObjectRules<'a>>,
        (reader, new): At<'a, ObjectRules<'a>>,
    ) -> Verdict {
        self.spend_on_keys([name])?;
        let steps = [Step::Key("properties"), Step::Key(name)];
        match (old.properties.get(name), new.properties.get(name)) {
            (Some(old), Some(new)) => self.check_at(&steps, writer.at(old), reader.at(new)),
            (Some(removed), None) => {
                let model = self.content_model(reader, &new.others, &new.patterns, name)?;
                self.removed(Member::Property, &steps, writer.at(removed), model)
            }
            (None, Some(added)) => {
                let (required, has_default) = (new.required.contains(name), added.annotations.has_default);
                let model = self.writers_content_model(writer, &old.others, &old.patterns, name)?;
                let is_open = matches!(model, ContentModel::Open);
                let to_open = Difference::PropertyAddedToOpen { required, has_default };
                let allowed = self.added(Member::Property, &steps, model, reader.at(added), to_open)?;
                let may_be_absent = is_open || !required || has_default;
                Ok(allowed & (may_be_absent || self.refuse(&steps, Difference::RequiredPropertyAddedToUnopen)))
            }
            (None, None) => Ok(true),
        }
    }

    fn dependencies(
        &mut self,
        (writer, old): At<'a, ObjectRules<'a>>,
        (reader, new): At<'a, ObjectRules<'a>>,
    ) -> Verdict {
        let mut allowed = true;
        for (&name, names) in &new.required_with {
            let before = old.required_with.get(name);
            self.spend_on_keys(names.iter().chain(before.into_iter().flatten()).copied().chain([name]))?;
            let difference = match before {
                None => Difference::KeywordAdded("DEPENDENCY_ARRAY"),
                Some(before) if names.is_subset(before) => continue,
                Some(before) if names.is_superset(before) => Difference::Extended("DEPENDENCY_ARRAY"),
                Some(_) => Difference::ValueChanged("DEPENDENCY_ARRAY"),
            };
            allowed &= self.refuse(&[Step::Key("dependencies"), Step::Key(name)], difference);
        }
        for (&name, schema) in &new.schemas_with {
            self.spend_on_keys([name])?;
            let steps = [Step::Key("dependencies"), Step::Key(name)];
            allowed &= match old.schemas_with.get(name) {
                Some(before) => self.check_at(&steps, writer.at(before), reader.at(schema))?,
                None => self.refuse(&steps, Difference::KeywordAdded("DEPENDENCY_SCHEMA")),
            };
        }
        Ok(allowed)
    }

    pub(super) fn arrays(
        &mut self,
        (writer, old): At<'a, ArrayRules<'a>>,
        (reader, new): At<'a, ArrayRules<'a>>,
    ) -> Verdict {
        let mut allowed = match (&old.items, &new.items) {
            (Some(old), Some(new)) => self.check_at(&[Step::Key("items")], writer.at(old), reader.at(new))?,
            (None, Some(_)) => self.refuse(&[Step::Key("items")], Difference::SchemaAdded),
            (_, None) => true,
        };
        for index in 0..old.tuple.len().max(new.tuple.len()) {
            if self.is_settled(allowed) {
                return Ok(false);
            }
            allowed &= self.item(index, (writer, old), (reader, new))?;
        }
        let unique = Difference::KeywordAdded("UNIQUE_ITEMS");
        let mut old_limits = old.limits.clone();
        if only_writer_loses_keywords(writer, reader) {
            old_limits.retain(|limit, _| !matches!(limit, Limit::MinContains | Limit::MaxContains));
        }
        Ok(allowed
            & self.others(Member::Item, (writer, &old.others), (reader, &new.others))?
            & self.limits(&old_limits, &new.limits)
            & (old.is_unique || !new.is_unique || self.refuse(&[Step::Key("uniqueItems")], unique)))
    }

    fn item(
        &mut self,
        index: usize,
        (writer, old): At<'a, ArrayRules<'a>>,
        (reader, new): At<'a, ArrayRules<'a>>,
    ) -> Verdict {
        self.budget.spend(1)?;
        let steps = [Step::Key("items"), Step::Index(index)];
        match (old.tuple.get(index), new.tuple.get(index)) {
            (Some(old), Some(new)) => self.check_at(&steps, writer.at(old), reader.at(new)),
            (Some(removed), None) => {
                let model = self.content_model(reader, &new.others, &[], "")?;
                self.removed(Member::Item, &steps, writer.at(removed), model)
            }
            (None, Some(added)) => {
                let model = self.writers_content_model(writer, &old.others, &[], "")?;
                self.added(Member::Item, &steps, model, reader.at(added), Difference::ItemAddedToOpen)
            }
            (None, None) => Ok(true),
        }
    }

    fn removed(&mut self, member: Member, steps: &[Step<'a>], removed: Place<'a>, model: ContentModel<'a>) -> Verdict {
        Ok(match model {
            ContentModel::Open => true,
            ContentModel::Closed => {
                matches!(removed.kind(), Kind::Nothing) || self.refuse(steps, Difference::RemovedFromClosed(member))
            }
            ContentModel::Partial(cover) => {
                self.covered(steps, removed, cover, Difference::RemovedNotCovered(member))?
            }
            ContentModel::Unknown => self.refuse(steps, Difference::ValueChanged("PATTERN")),
        })
    }

    /// In an open model the writer's data may hold anything under that name, so only a schema that takes all may come.
    fn added(
        &mut self,
        member: Member,
        steps: &[Step<'a>],
        model: ContentModel<'a>,
        added: Place<'a>,
        to_open: Difference,
    ) -> Verdict {
        Ok(match model {
            ContentModel::Open => matches!(added.kind(), Kind::Anything) || self.refuse(steps, to_open),
            ContentModel::Closed => true,
            ContentModel::Partial(cover) => self.covered(steps, cover, added, Difference::AddedNotCovered(member))?,
            ContentModel::Unknown => self.refuse(steps, Difference::ValueChanged("PATTERN")),
        })
    }

    /// The differences of the two schemas refuse the change under any policy. `summary` only adds a message.
    fn covered(&mut self, steps: &[Step<'a>], writer: Place<'a>, reader: Place<'a>, summary: Difference) -> Verdict {
        let allowed = self.check_at(steps, writer, reader)?;
        if !allowed {
            self.refuse(steps, summary);
        }
        Ok(allowed)
    }

    /// A schema that loses its `unevaluated...` is open. See [`only_writer_loses_keywords`].
    fn writers_content_model(
        &mut self,
        writer: Place<'a>,
        others: &'a Others<'a>,
        patterns: &'a [(&Pattern, Child<'a>)],
        name: &str,
    ) -> Result<ContentModel<'a>, Exceeded> {
        let is_otherwise_open = patterns.is_empty() && matches!(others.additional, Additional::Allowed);
        if is_otherwise_open && writer.structure.annotations.has_other_keys {
            return Ok(ContentModel::Open);
        }
        self.content_model(writer, others, patterns, name)
    }

    /// Confluent takes an object with any `patternProperties` for closed to the names that they do not match.
    fn content_model(
        &mut self,
        place: Place<'a>,
        others: &'a Others<'a>,
        patterns: &'a [(&Pattern, Child<'a>)],
        name: &str,
    ) -> Result<ContentModel<'a>, Exceeded> {
        for (pattern, schema) in patterns {
            match pattern.finds(name, &mut self.budget)? {
                Some(true) => return Ok(ContentModel::Partial(place.at(schema))),
                Some(false) => {}
                None => return Ok(ContentModel::Unknown),
            }
        }
        let unevaluated = others.unevaluated.as_ref().filter(|schema| !matches!(schema.kind, Kind::Anything));
        Ok(match (&others.additional, unevaluated) {
            (Additional::Matching(schema), _) => ContentModel::Partial(place.at(schema)),
            (Additional::Allowed, None) if patterns.is_empty() => ContentModel::Open,
            (Additional::Allowed, Some(schema)) if !matches!(schema.kind, Kind::Nothing) => {
                ContentModel::Partial(place.at(schema))
            }
            _ => ContentModel::Closed,
        })
    }

    /// Compares `additional...`, and then `unevaluated...`.
    fn others(
        &mut self,
        member: Member,
        (writer, old): At<'a, Others<'a>>,
        (reader, new): At<'a, Others<'a>>,
    ) -> Verdict {
        let [additional, unevaluated] = match member {
            Member::Property => ["additionalProperties", "unevaluatedProperties"],
            Member::Item => ["additionalItems", "unevaluatedItems"],
        }
        .map(|keyword| [Step::Key(keyword)]);
        let forbidden = |unevaluated| Difference::OthersForbidden { member, unevaluated };
        let narrowed = |unevaluated| Difference::OthersNarrowed { member, unevaluated };

        let allowed = match (&old.additional, &new.additional) {
            (Additional::Forbidden, _) | (_, Additional::Allowed) => true,
            (_, Additional::Forbidden) => self.refuse(&additional, forbidden(false)),
            (Additional::Allowed, Additional::Matching(_)) => self.refuse(&additional, narrowed(false)),
            (Additional::Matching(old), Additional::Matching(new)) => {
                self.check_at(&additional, writer.at(old), reader.at(new))?
            }
        };
        let Some(new) = &new.unevaluated else { return Ok(allowed) };
        let old = old.unevaluated.as_ref().filter(|_| !only_writer_loses_keywords(writer, reader));
        Ok(allowed
            & match (old.map(|old| (old, &old.kind)), &new.kind) {
                (Some((_, Kind::Nothing)), _) | (Some(_), Kind::Anything) => true,
                (_, Kind::Nothing) => self.refuse(&unevaluated, forbidden(true)),
                (None | Some((_, Kind::Anything)), _) => self.refuse(&unevaluated, narrowed(true)),
                (Some((old, _)), _) => self.check_at(&unevaluated, writer.at(old), reader.at(new))?,
            })
    }
}

/// Confluent loses the `unevaluated...`, `minContains` and `maxContains` of a schema that has definitions or unknown
/// keys. That is followed here only where it refuses a change.
fn only_writer_loses_keywords(writer: Place<'_>, reader: Place<'_>) -> bool {
    writer.structure.annotations.has_other_keys && !reader.structure.annotations.has_other_keys
}
