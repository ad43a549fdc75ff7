//! A checksummed value at the end of a file: JSON, then its length and its CRC.

use std::path::Path;

use bytes::Buf;
use crc_fast::crc32_iscsi;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::names::Name;
use super::storage::CachedFile;
use super::{Storage, StorageError};

const FOOTER_BYTES: u64 = 8;

impl Storage {
    /// Saves a value outside any log. One caller at a time may do so for a path.
    pub fn save(&self, path: &Path, value: &impl Serialize) -> Result<(), StorageError> {
        replace(&self.file(path.with_added_extension("new")), path, value)
    }

    /// What [`Self::save`] left, for a value that can be done without.
    pub fn load<T: DeserializeOwned + Default>(&self, path: &Path) -> T {
        match read(&self.file(path.into())) {
            Ok(Some(value)) => return value,
            Ok(None) => tracing::warn!("{path:?} is scrambled, and is ignored"),
            Err(error) if error.is_not_found() => {}
            Err(error) => tracing::warn!("going on without a file: {error}"),
        }
        T::default()
    }
}

/// Saves a value in a log's folder.
pub(super) fn save(storage: &Storage, dir: &Path, name: Name, value: &impl Serialize) -> Result<(), StorageError> {
    replace(&storage.file(Name::Draft(storage.unique_number()).in_dir(dir)), &name.in_dir(dir), value)
}

/// Makes `value` the whole of a file. A crash leaves the old content or the new.
fn replace(draft: &CachedFile, path: &Path, value: &impl Serialize) -> Result<(), StorageError> {
    let storage = draft.storage();
    draft.create()?;
    write(draft, 0, value).and_then(|_| storage.rename(draft.path(), path)).inspect_err(|_| storage.tidy(draft.path()))
}

/// Writes `value` at `position`, and says where it ends.
pub(super) fn write(file: &CachedFile, position: u64, value: &impl Serialize) -> Result<u64, StorageError> {
    let json = serde_json::to_vec(value).expect("the log's own types are valid JSON");
    file.write(position, [&json, &(json.len() as u32).to_be_bytes(), &crc32_iscsi(&json).to_be_bytes()])?;
    Ok(position + json.len() as u64 + FOOTER_BYTES)
}

/// `None` if the file does not end in an intact value.
pub(super) fn read<T: DeserializeOwned>(file: &CachedFile) -> Result<Option<T>, StorageError> {
    let Some(json_end) = file.size()?.checked_sub(FOOTER_BYTES) else { return Ok(None) };
    let mut footer = &file.read(json_end, FOOTER_BYTES as usize)?[..];
    let (length, checksum) = (footer.get_u32(), footer.get_u32());
    let Some(json_start) = json_end.checked_sub(length.into()) else { return Ok(None) };
    let json = file.read(json_start, length as usize)?;
    Ok(if crc32_iscsi(&json) == checksum { serde_json::from_slice(&json).ok() } else { None })
}
