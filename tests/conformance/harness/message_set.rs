//! Builds valid and invalid message sets of the formats 0 and 1, and decodes the messages that a fetch returns. It shares no
//! code with the broker.

use anyhow::{Context, Result, ensure};
use bytes::Buf;
use twox_hash::XxHash32;

use super::batch::{bytes, check_names, int, printed};
use super::codec::take;
use super::compression::{self, CODECS};
use super::value::Value;

const SET_OPTIONS: &str = "magic timestamp trailing wrapper";
const MESSAGE_OPTIONS: &str = "key value timestamp offset length crc magic attributes key_length value_length trailing";

/// The fields of a message, unless its own options override them.
struct Defaults {
    offset: i64,
    magic: i64,
    attributes: i64,
    timestamp: i64,
    value: Value,
}

/// Builds a message set. With a codec it is one message that wraps the others, and `wrapper` overrides its fields.
pub fn build(messages: &[Value], options: &Value, now: i64) -> Result<Vec<u8>> {
    check_names(options, &[SET_OPTIONS, compression::OPTIONS].join(" "))?;
    let (magic, timestamp) = (int(options, "magic", 1)?, int(options, "timestamp", now)?);
    let mut set = Vec::new();
    for (offset, message) in (0..).zip(messages) {
        let value = if matches!(message, Value::Struct(_)) { Value::Null } else { message.clone() };
        set.extend(write_message(message, Defaults { offset, magic, attributes: 0, timestamp, value })?);
    }
    set.extend(bytes(options, "trailing")?);
    let (attributes, payload) = compression::compress(&set, options)?;
    if attributes == 0 {
        return Ok(payload);
    }
    let defaults =
        Defaults { offset: messages.len() as i64 - 1, magic, attributes, timestamp, value: Value::Bytes(payload) };
    write_message(options.get("wrapper").unwrap_or(&Value::Null), defaults)
}

fn write_message(options: &Value, defaults: Defaults) -> Result<Vec<u8>> {
    check_names(options, MESSAGE_OPTIONS)?;
    let magic = int(options, "magic", defaults.magic)?;
    let mut checked = vec![magic as u8, int(options, "attributes", defaults.attributes)? as u8];
    if magic != 0 {
        checked.extend(int(options, "timestamp", defaults.timestamp)?.to_be_bytes());
    }
    for (name, default) in [("key", &Value::Null), ("value", &defaults.value)] {
        let blob = Some(options.get(name).unwrap_or(default)).filter(|blob| **blob != Value::Null);
        let blob = blob.map(Value::bytes).transpose()?;
        let length = blob.as_ref().map_or(-1, |bytes| bytes.len() as i64);
        checked.extend((int(options, &format!("{name}_length"), length)? as i32).to_be_bytes());
        checked.extend(blob.unwrap_or_default());
    }
    checked.extend(bytes(options, "trailing")?);
    let offset = int(options, "offset", defaults.offset)?;
    let length = int(options, "length", checked.len() as i64 + 4)? as i32;
    let crc = int(options, "crc", crc32(&checked).into())? as u32;
    Ok([&offset.to_be_bytes()[..], &length.to_be_bytes(), &crc.to_be_bytes(), &checked].concat())
}

/// Decodes one message. A wrapper has `entries` in place of its value, with their offsets as they were sent.
pub fn read_message(mut input: &[u8]) -> Result<Value> {
    let offset = input.try_get_i64()?;
    take(&mut input, 4)?;
    let crc_is_right = input.try_get_u32()? == crc32(input);
    let (magic, attributes) = (input.try_get_i8()?, input.try_get_i8()?);
    let mut fields = vec![("offset", Value::Int(offset)), ("magic", Value::Int(magic.into()))];
    fields.push(("crc", Value::word(if crc_is_right { "ok" } else { "wrong" })));
    fields.extend((attributes >> 3 != 0).then_some(("attributes", Value::Int(attributes.into()))));
    if magic != 0 {
        fields.push(("timestamp", Value::Int(input.try_get_i64()?)));
    }
    fields.extend(read_blob(&mut input)?.map(|key| ("key", printed(key))));
    let value = read_blob(&mut input)?;
    ensure!(input.is_empty(), "{} bytes are left over in a message", input.len());
    match *CODECS.get(attributes as usize & 7).context("an unknown codec")? {
        "none" => fields.push(("value", value.map_or(Value::Null, printed))),
        codec => fields.extend(read_wrapped(codec, value.context("a wrapper without a value")?.to_vec())?),
    }
    Ok(Value::of(fields))
}

fn read_wrapped(codec: &str, mut compressed: Vec<u8>) -> Result<Vec<(&'static str, Value)>> {
    let mut fields = vec![("codec", Value::word(codec))];
    let checksum = |bytes: &[u8]| (XxHash32::oneshot(0, bytes) >> 8) as u8;
    if codec == "lz4" && compressed.len() > 6 && compressed[6] == checksum(&compressed[..6]) {
        fields.push(("header_checksum", Value::word("covers_the_magic_number")));
        compressed[6] = checksum(&compressed[4..6]);
    }
    let (plain, is_regular) = compression::decompress(codec, &compressed);
    ensure!(is_regular, "the stream is irregular");
    fields.push(("entries", super::batch::read_all(&plain)));
    Ok(fields)
}

fn read_blob<'a>(input: &mut &'a [u8]) -> Result<Option<&'a [u8]>> {
    usize::try_from(input.try_get_i32()?).ok().map(|length| take(input, length)).transpose()
}

fn crc32(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}
