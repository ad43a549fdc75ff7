//! Builds valid and invalid record batches, and decodes those that a fetch returns. It shares no code with the broker.

use anyhow::{Context, Result, bail, ensure};
use bytes::Buf;

use super::codec::{read_varint, take, write_varint};
use super::compression::{self, CODECS};
use super::message_set;
use super::value::Value;

const FLAGS: [(&str, i64); 4] =
    [("log_append_time", 8), ("transactional", 16), ("control", 32), ("delete_horizon", 64)];
const BATCH_OPTIONS: &str = "base_offset length leader_epoch magic crc attributes last_offset_delta timestamp \
    max_timestamp producer_id producer_epoch sequence count trailing payload log_append_time transactional control \
    delete_horizon base_timestamp";
const RECORD_OPTIONS: &str = "key value timestamp headers offset_delta attributes length header_count trailing";
/// A longer key or value is recorded as its length and checksum.
const LONGEST_PRINTED: usize = 600;

/// Builds a batch. Each header field is computed from the records, unless `options` overrides it. A record without a
/// timestamp gets `now`.
pub fn build(records: &[Value], options: &Value, now: i64) -> Result<Vec<u8>> {
    check_names(options, &[BATCH_OPTIONS, compression::OPTIONS].join(" "))?;
    let default_time = int(options, "timestamp", now)?;
    let times = records.iter().map(|record| int(record, "timestamp", default_time)).collect::<Result<Vec<_>>>()?;
    let base_time = times.first().copied().unwrap_or(default_time);
    let mut payload = Vec::new();
    for (index, (record, time)) in records.iter().zip(&times).enumerate() {
        write_record(record, index as i64, time.wrapping_sub(base_time), &mut payload)?;
    }
    payload.extend(bytes(options, "trailing")?);
    let (codec, payload) = compression::compress(&payload, options)?;
    let flags = FLAGS.iter().filter(|(name, _)| options.get(name) == Some(&Value::Bool(true)));

    let mut checked = Vec::new();
    let count = records.len() as i64;
    let header = [
        ("attributes", 2, flags.fold(codec, |attributes, (_, bit)| attributes | bit)),
        ("last_offset_delta", 4, count - 1),
        ("base_timestamp", 8, base_time),
        ("max_timestamp", 8, times.iter().copied().max().unwrap_or(-1)),
        ("producer_id", 8, -1),
        ("producer_epoch", 2, if options.get("producer_id").is_some() { 0 } else { -1 }),
        ("sequence", 4, -1),
        ("count", 4, count),
    ];
    write_header(&header, options, &mut checked)?;
    checked.extend(options.get("payload").map_or(Ok(payload), Value::bytes)?);

    let mut batch = Vec::new();
    let header = [
        ("base_offset", 8, 0),
        ("length", 4, checked.len() as i64 + 9),
        ("leader_epoch", 4, -1),
        ("magic", 1, 2),
        ("crc", 4, crc32c::crc32c(&checked).into()),
    ];
    write_header(&header, options, &mut batch)?;
    Ok([batch, checked].concat())
}

fn write_header(fields: &[(&str, usize, i64)], options: &Value, out: &mut Vec<u8>) -> Result<()> {
    for (name, size, default) in fields {
        out.extend(&int(options, name, *default)?.to_be_bytes()[8 - size..]);
    }
    Ok(())
}

fn write_record(record: &Value, index: i64, time_delta: i64, out: &mut Vec<u8>) -> Result<()> {
    let record = if matches!(record, Value::Struct(_)) { record } else { &Value::of([("value", record.clone())]) };
    check_names(record, RECORD_OPTIONS)?;
    let mut body = vec![int(record, "attributes", 0)? as u8];
    write_signed(time_delta, &mut body);
    write_signed(int(record, "offset_delta", index)?, &mut body);
    write_blob(record.get("key").unwrap_or(&Value::Null), &mut body)?;
    write_blob(record.get("value").unwrap_or(&Value::Null), &mut body)?;
    let headers = record.get("headers").map_or(&[][..], Value::items);
    write_signed(int(record, "header_count", headers.len() as i64)?, &mut body);
    headers.iter().flat_map(Value::items).try_for_each(|part| write_blob(part, &mut body))?;
    body.extend(bytes(record, "trailing")?);
    write_signed(int(record, "length", body.len() as i64)?, out);
    out.extend(body);
    Ok(())
}

fn write_blob(blob: &Value, out: &mut Vec<u8>) -> Result<()> {
    let bytes = if *blob == Value::Null { None } else { Some(blob.bytes()?) };
    write_signed(bytes.as_ref().map_or(-1, |bytes| bytes.len() as i64), out);
    out.extend_from_slice(&bytes.unwrap_or_default());
    Ok(())
}

fn write_signed(number: i64, out: &mut Vec<u8>) {
    write_varint(((number << 1) ^ (number >> 63)) as u64, out);
}

pub fn check_names(options: &Value, known: &str) -> Result<()> {
    let Value::Struct(fields) = options else { return Ok(()) };
    match fields.iter().find(|(name, _)| known.split(' ').all(|known| known != name)) {
        Some((name, _)) => bail!("no option {name} among {known}"),
        None => Ok(()),
    }
}

pub fn int(options: &Value, name: &str, default: i64) -> Result<i64> {
    options.get(name).map_or(Ok(default), Value::int)
}

pub fn bytes(options: &Value, name: &str) -> Result<Vec<u8>> {
    options.get(name).map_or(Ok(Vec::new()), Value::bytes)
}

/// Decodes the batches of a record set. Empty fields are omitted: no codec, no producer, no key, no headers.
pub fn read_all(mut input: &[u8]) -> Value {
    let mut batches = Vec::new();
    let mut has_wrapper = false;
    while !input.is_empty() {
        let length = input.get(8..12).map(|mut length| length.get_u32() as usize + 12);
        let Some(batch) = length.and_then(|length| input.split_off(..length)) else {
            // What follows a compressed message has a size that depends on the broker's compressor.
            batches.extend((!has_wrapper).then(|| read_partial(input)));
            break;
        };
        let is_message = matches!(batch.get(16), Some(0 | 1));
        has_wrapper |= is_message && batch.get(17).is_some_and(|attributes| attributes & 7 != 0);
        let read = if is_message { message_set::read_message } else { read_batch };
        batches.push(read(batch).unwrap_or_else(|error| Value::word(format!("unreadable({error:#})"))));
    }
    Value::List(batches)
}

/// The padding of a converted response starts with the offset -1 and a length.
fn read_partial(input: &[u8]) -> Value {
    let length = input.strip_prefix(&[0xff; 8]).and_then(|mut rest| rest.try_get_i32().ok());
    let mut fields = vec![("partial_batch_bytes", Value::Int(input.len() as i64))];
    fields.extend(length.map(|length| ("declared_length", Value::Int(length.into()))));
    Value::of(fields)
}

fn read_batch(mut input: &[u8]) -> Result<Value> {
    let base_offset = input.try_get_i64()?;
    take(&mut input, 4)?;
    let leader_epoch = input.try_get_i32()?;
    ensure!(input.try_get_i8()? == 2, "the magic is not 2");
    let crc_is_right = input.try_get_u32()? == crc32c::crc32c(input);
    let attributes = i64::from(input.try_get_i16()?);
    let last_offset = base_offset + i64::from(input.try_get_i32()?);
    let base_time = input.try_get_i64()?;
    let mut fields = vec![
        ("base_offset", Value::Int(base_offset)),
        ("last_offset", Value::Int(last_offset)),
        ("leader_epoch", Value::Int(leader_epoch.into())),
        ("crc", Value::word(if crc_is_right { "ok" } else { "wrong" })),
        ("base_timestamp", Value::Int(base_time)),
        ("max_timestamp", Value::Int(input.try_get_i64()?)),
    ];
    let producer = [input.try_get_i64()?, input.try_get_i16()?.into(), input.try_get_i32()?.into()];
    if producer != [-1; 3] {
        fields.extend(["producer_id", "producer_epoch", "sequence"].into_iter().zip(producer.map(Value::Int)));
    }
    let codec = *CODECS.get(attributes as usize & 7).context("an unknown codec")?;
    fields.extend((codec != "none").then(|| ("codec", Value::word(codec))));
    fields.extend(FLAGS.iter().filter(|(_, bit)| attributes & bit != 0).map(|(name, _)| (*name, Value::Bool(true))));
    fields.extend((attributes >> 7 != 0).then_some(("attributes", Value::Int(attributes))));

    let count = input.try_get_i32()?;
    let (payload, is_regular) = compression::decompress(codec, input);
    fields.extend((!is_regular).then(|| ("stream", Value::word("irregular"))));
    let mut payload = &payload[..];
    let records = (0..count).map(|_| read_record(&mut payload, base_offset, base_time)).collect::<Result<_>>()?;
    ensure!(payload.is_empty(), "{} bytes follow the last record", payload.len());
    fields.push(("entries", Value::List(records)));
    Ok(Value::of(fields))
}

fn read_record(payload: &mut &[u8], base_offset: i64, base_time: i64) -> Result<Value> {
    let length = read_signed(payload)?;
    let input = &mut take(payload, length as usize)?;
    let attributes = input.try_get_i8()?;
    let timestamp = base_time.wrapping_add(read_signed(input)?);
    let mut fields =
        vec![("offset", Value::Int(base_offset + read_signed(input)?)), ("timestamp", Value::Int(timestamp))];
    fields.extend((attributes != 0).then_some(("attributes", Value::Int(attributes.into()))));
    fields.extend(Some(read_blob(input)?).filter(|key| *key != Value::Null).map(|key| ("key", key)));
    fields.push(("value", read_blob(input)?));
    let headers = (0..read_signed(input)?).map(|_| Ok(Value::List(vec![read_blob(input)?, read_blob(input)?])));
    let headers = headers.collect::<Result<Vec<_>>>()?;
    fields.extend((!headers.is_empty()).then_some(("headers", Value::List(headers))));
    ensure!(input.is_empty(), "{} bytes are left over in a record", input.len());
    Ok(Value::of(fields))
}

fn read_blob(input: &mut &[u8]) -> Result<Value> {
    let Ok(length) = usize::try_from(read_signed(input)?) else { return Ok(Value::Null) };
    Ok(printed(take(input, length)?))
}

pub fn printed(bytes: &[u8]) -> Value {
    match bytes.len() {
        0..=LONGEST_PRINTED => Value::Bytes(bytes.to_vec()),
        length => Value::word(format!("bytes({length} crc={:08x})", crc32c::crc32c(bytes))),
    }
}

fn read_signed(input: &mut &[u8]) -> Result<i64> {
    let number = read_varint(input)?;
    Ok((number >> 1) as i64 ^ -((number & 1) as i64))
}
