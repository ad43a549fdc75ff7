//! Generates random steps from the rules in `grammar.txt`. The top of that file explains its notation.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use fastrand::Rng;

use crate::catalog;
use crate::harness::syntax;
use crate::release::KafkaVersion;

/// `<usual?rare|rare>` chooses one of the rare items once in this many times.
const RARITY: u32 = 8;

/// Each rule's alternatives, each repeated according to its weight.
pub struct Grammar(BTreeMap<String, Vec<String>>);

impl Grammar {
    pub fn read(source: &str, release: KafkaVersion) -> Result<Self> {
        let mut rules = BTreeMap::<_, Vec<_>>::new();
        for (key, api) in release.apis() {
            rules.insert(api.to_owned(), release.api_versions(key).map(|version| version.to_string()).collect());
        }
        for rule in syntax::lines(source)? {
            for line in alternatives(rule.children, release)? {
                let weighted = line.text.split_once(' ').and_then(|(weight, text)| Some((weight.parse().ok()?, text)));
                let (weight, text) = weighted.with_context(|| format!("line {}: no weight", line.number))?;
                rules.entry(rule.text.clone()).or_default().extend(std::iter::repeat_n(text.to_owned(), weight));
            }
        }
        Ok(Self(rules))
    }

    pub fn steps(&self, rule: &str, random: &mut Rng) -> Result<Vec<String>> {
        let text = self.choose(rule, random)?;
        Ok(text.split(';').map(str::trim).filter(|step| !step.is_empty()).map(str::to_owned).collect())
    }

    fn expand(&self, text: &str, random: &mut Rng) -> Result<String> {
        let Some((before, rest)) = text.split_once('<') else { return Ok(text.to_owned()) };
        let (choice, after) =
            split_outside_choices(rest, '>').with_context(|| format!("`<` is not closed in {text}"))?;
        Ok([before, &self.choose(choice, random)?, &self.expand(after, random)?].concat())
    }

    /// Picks one item. `choice` is the text between `<` and `>`.
    fn choose(&self, choice: &str, random: &mut Rng) -> Result<String> {
        if let Some((usual, rare)) = split_outside_choices(choice, '?') {
            let items = if random.u32(..RARITY) == 0 { items(rare) } else { items(usual) };
            return self.expand(items[random.usize(..items.len())], random);
        }
        if let items @ [_, _, ..] = &items(choice)[..] {
            return self.expand(items[random.usize(..items.len())], random);
        }
        if let Some((count, rule)) = choice.split_once('*') {
            let steps = (0..count.parse::<u32>()?).map(|_| self.choose(rule, random));
            return Ok(steps.collect::<Result<Vec<_>>>()?.join(";"));
        }
        if let Some((first, last)) = choice.split_once("..") {
            return Ok(random.i64(first.parse::<i64>()?..=last.parse()?).to_string());
        }
        let alternatives = self.0.get(choice).with_context(|| format!("there is no rule named {choice}"))?;
        self.expand(&alternatives[random.usize(..alternatives.len())], random)
    }
}

/// Returns a rule's lines, with those of each `on` block that names this release.
fn alternatives(lines: Vec<syntax::Line>, release: KafkaVersion) -> Result<Vec<syntax::Line>> {
    let mut alternatives = Vec::new();
    for line in lines {
        match line.after("on").map(catalog::releases).transpose()? {
            None => alternatives.push(line),
            Some(releases) if releases.contains(&release) => alternatives.extend(line.children),
            Some(_) => {}
        }
    }
    Ok(alternatives)
}

fn items(mut text: &str) -> Vec<&str> {
    let mut items = Vec::new();
    while let Some((item, rest)) = split_outside_choices(text, '|') {
        items.push(item);
        text = rest;
    }
    items.push(text);
    items
}

fn split_outside_choices(text: &str, separator: char) -> Option<(&str, &str)> {
    let mut depth = 0;
    let at = text.find(|letter| {
        let found = depth == 0 && letter == separator;
        depth += i32::from(letter == '<') - i32::from(letter == '>');
        found
    })?;
    Some((&text[..at], &text[at + 1..]))
}
