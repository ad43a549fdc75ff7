//! Message indexes, by which a record says which message of its schema it holds.
//!
//! They are zigzag varints: a count, and then a position among the messages at each level of nesting. A count of 0
//! stands for the first message.

use prost_reflect::prost::encoding::{decode_varint, encode_varint};

use super::file::{File, Message, join};

/// Reads the indexes at the start of `bytes`, and returns the full name of the message that they select.
pub(super) fn read(file: &File, bytes: &mut &[u8]) -> Result<String, String> {
    let mut next = || match decode_varint(bytes) {
        Ok(zigzag) if zigzag % 2 == 0 => Ok(zigzag / 2),
        _ => Err("the message indexes are malformed".to_owned()),
    };
    let count = next()?;
    let (mut name, mut messages) = (file.package.clone(), &file.messages);
    for level in 0..count.max(1) {
        let index = if count == 0 { 0 } else { next()? };
        let Some(message) = usize::try_from(index).ok().and_then(|index| messages.get(index)) else {
            let owner = if level == 0 { "the schema".to_owned() } else { format!("'{name}'") };
            return Err(format!("{owner} has no message at the index {index}"));
        };
        (name, messages) = (join(&name, &message.name), &message.messages);
    }
    Ok(name)
}

pub(super) fn write(indexes: &[usize]) -> Vec<u8> {
    if indexes == [0] {
        return vec![0];
    }
    let mut bytes = Vec::new();
    [indexes.len()].iter().chain(indexes).for_each(|number| encode_varint(*number as u64 * 2, &mut bytes));
    bytes
}

/// The full name and the indexes of each message that a record can hold, with the first message first.
pub(super) fn all(file: &File) -> Vec<(String, Vec<usize>)> {
    fn collect(scope: &str, outer: &[usize], messages: &[Message], found: &mut Vec<(String, Vec<usize>)>) {
        for (index, message) in messages.iter().enumerate().filter(|(_, message)| message.map_entry().is_none()) {
            let (name, indexes) = (join(scope, &message.name), [outer, &[index]].concat());
            found.push((name.clone(), indexes.clone()));
            collect(&name, &indexes, &message.messages, found);
        }
    }
    let mut found = Vec::new();
    collect(&file.package, &[], &file.messages, &mut found);
    found
}
