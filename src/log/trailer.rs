//! A checksummed value at the end of a file: JSON, then its length and its CRC.

use std::path::Path;

use bytes::Buf;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::names::Name;
use super::storage::CachedFile;
use super::{Storage, StorageError};

const FOOTER_BYTES: u64 = 8;

/// Makes `value` the whole of a file. A crash leaves the old content or the new.
pub(super) fn save(storage: &Storage, dir: &Path, name: Name, value: &impl Serialize) -> Result<(), StorageError> {
    let draft = storage.file(Name::Draft(storage.unique_number()).in_dir(dir));
    draft.create()?;
    write(&draft, 0, value)
        .and_then(|_| storage.rename(draft.path(), &name.in_dir(dir)))
        .inspect_err(|_| storage.tidy(draft.path()))
}

/// Writes `value` at `position`, and says where it ends.
pub(super) fn write(file: &CachedFile, position: u64, value: &impl Serialize) -> Result<u64, StorageError> {
    let json = serde_json::to_vec(value).expect("the log's own types are valid JSON");
    file.write(position, [&json, &(json.len() as u32).to_be_bytes(), &crc32c::crc32c(&json).to_be_bytes()])?;
    Ok(position + json.len() as u64 + FOOTER_BYTES)
}

/// `None` if the file does not end in an intact value.
pub(super) fn read<T: DeserializeOwned>(file: &CachedFile) -> Result<Option<T>, StorageError> {
    let Some(json_end) = file.size()?.checked_sub(FOOTER_BYTES) else { return Ok(None) };
    let mut footer = &file.read(json_end, FOOTER_BYTES as usize)?[..];
    let (length, checksum) = (footer.get_u32(), footer.get_u32());
    let Some(json_start) = json_end.checked_sub(length.into()) else { return Ok(None) };
    let json = file.read(json_start, length as usize)?;
    Ok(if crc32c::crc32c(&json) == checksum { serde_json::from_slice(&json).ok() } else { None })
}
