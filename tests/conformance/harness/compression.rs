//! Writes each codec's stream, regular or not, and reads those that a fetch returns. It shares no code with the broker.

use std::io::{Read, Write};

use anyhow::{Result, bail};
use bytes::Buf;
use lz4_flex::frame::{FrameEncoder, FrameInfo};
use twox_hash::XxHash32;

use super::batch::{bytes, int};
use super::codec::take;
use super::value::Value;

pub const CODECS: [&str; 5] = ["none", "gzip", "snappy", "lz4", "zstd"];
pub const OPTIONS: &str = "codec streams blocks flags block_size prefix cut padding flip";
const XERIAL_MAGIC: &[u8] = b"\x82SNAPPY\0";

/// Returns the id of the codec that `options` names, and `plain` in that codec.
pub fn compress(plain: &[u8], options: &Value) -> Result<(i64, Vec<u8>)> {
    let codec = options.get("codec").map_or(Ok("none".into()), Value::string)?;
    let mut out = bytes(options, "prefix")?;
    for content in split(plain, int(options, "streams", 1)?) {
        let blocks = split(content, int(options, "blocks", 1)?);
        out.extend(match &*codec {
            "none" => content.to_vec(),
            "gzip" => gzip(&blocks, int(options, "flags", 0)? as u8)?,
            "raw_snappy" => snap::raw::Encoder::new().compress_vec(content)?,
            "snappy" => snappy(&blocks, int(options, "flags", 1)? as i32)?,
            "lz4" => lz4(&blocks, options)?,
            "zstd" => zstd(&blocks, int(options, "flags", 0)? as u8)?,
            other => bail!("there is no codec named {other}"),
        });
    }
    out.truncate(out.len().saturating_sub(int(options, "cut", 0)?.try_into()?));
    if let Some([position, bits]) = options.get("flip").map(Value::items)
        && let Some(position) = position.int()?.checked_rem_euclid(out.len() as i64)
    {
        out[position as usize] ^= bits.int()? as u8;
    }
    out.extend(bytes(options, "padding")?);
    Ok((CODECS.iter().position(|name| codec.ends_with(name)).unwrap_or(0) as i64, out))
}

fn split(bytes: &[u8], parts: i64) -> Vec<&[u8]> {
    let boundary = |part: i64| bytes.len() * part as usize / parts as usize;
    (0..parts).map(|part| &bytes[boundary(part)..boundary(part + 1)]).collect()
}

fn write_blocks(blocks: &[&[u8]], encoder: &mut impl Write) -> Result<()> {
    for (index, block) in blocks.iter().enumerate() {
        if index > 0 {
            encoder.flush()?;
        }
        encoder.write_all(block)?;
    }
    Ok(())
}

/// The header has the optional fields that `flags` announces.
fn gzip(blocks: &[&[u8]], flags: u8) -> Result<Vec<u8>> {
    let crc = |bytes: &[u8]| {
        let mut crc = flate2::Crc::new();
        crc.update(bytes);
        crc.sum().to_le_bytes()
    };
    let mut header = vec![0x1f, 0x8b, 8, flags, 0, 0, 0, 0, 4, 255];
    for (flag, field) in [(4, &b"\x04\0AB\0\0"[..]), (8, b"name\0"), (16, b"comment\0")] {
        header.extend(if flags & flag == 0 { &[] } else { field });
    }
    if flags & 2 != 0 {
        header.extend(&crc(&header)[..2]);
    }
    let mut encoder = flate2::write::DeflateEncoder::new(header, flate2::Compression::fast());
    write_blocks(blocks, &mut encoder)?;
    let plain = blocks.concat();
    Ok([&encoder.finish()?[..], &crc(&plain), &(plain.len() as u32).to_le_bytes()].concat())
}

fn snappy(blocks: &[&[u8]], version: i32) -> Result<Vec<u8>> {
    let mut stream = [XERIAL_MAGIC, &version.to_be_bytes(), &1_i32.to_be_bytes()].concat();
    for block in blocks {
        let block = snap::raw::Encoder::new().compress_vec(block)?;
        stream.extend((block.len() as u32).to_be_bytes());
        stream.extend(block);
    }
    Ok(stream)
}

/// The frame has the optional fields that its `flags` announce.
fn lz4(blocks: &[&[u8]], options: &Value) -> Result<Vec<u8>> {
    let flags = int(options, "flags", 0x60)? as u8;
    let size = (flags & 8 != 0).then(|| blocks.concat().len() as u64);
    let info = FrameInfo::new().content_checksum(flags & 4 != 0).content_size(size).block_checksums(flags & 16 != 0);
    let mut encoder = FrameEncoder::with_frame_info(info, Vec::new());
    write_blocks(blocks, &mut encoder)?;
    let mut frame = encoder.finish()?;
    frame[4] = flags;
    frame[5] = int(options, "block_size", frame[5].into())? as u8;
    let end_of_header = if size.is_some() { 14 } else { 6 };
    frame[end_of_header] = (XxHash32::oneshot(0, &frame[4..end_of_header]) >> 8) as u8;
    Ok(frame)
}

/// The flag 4 asks for a checksum, and 32 for the content's size, as in the frame's own header.
fn zstd(blocks: &[&[u8]], flags: u8) -> Result<Vec<u8>> {
    let mut encoder = zstd::Encoder::new(Vec::new(), 1)?;
    encoder.include_checksum(flags & 4 != 0)?;
    encoder.set_pledged_src_size((flags & 32 != 0).then(|| blocks.concat().len() as u64))?;
    write_blocks(blocks, &mut encoder)?;
    Ok(encoder.finish()?)
}

/// Returns as much as can be decompressed, and whether the codec's own library takes all of `input`.
pub fn decompress(codec: &str, mut input: &[u8]) -> (Vec<u8>, bool) {
    let mut plain = Vec::new();
    let result = read_stream(codec, &mut input, &mut plain);
    (plain, result.is_ok() && input.is_empty())
}

fn read_stream(codec: &str, input: &mut &[u8], plain: &mut Vec<u8>) -> Result<()> {
    match codec {
        "gzip" => drop(flate2::bufread::MultiGzDecoder::new(input).read_to_end(plain)?),
        "snappy" if input.starts_with(XERIAL_MAGIC) => {
            while !input.is_empty() {
                if input.starts_with(XERIAL_MAGIC) {
                    take(input, 16)?;
                } else {
                    let length = input.try_get_u32()?;
                    plain.extend(snap::raw::Decoder::new().decompress_vec(take(input, length as usize)?)?);
                }
            }
        }
        "snappy" => *plain = snap::raw::Decoder::new().decompress_vec(std::mem::take(input))?,
        "lz4" => drop(lz4_flex::frame::FrameDecoder::new(input).read_to_end(plain)?),
        "zstd" => drop(zstd::Decoder::with_buffer(input)?.read_to_end(plain)?),
        _ => plain.extend(std::mem::take(input)),
    }
    Ok(())
}
