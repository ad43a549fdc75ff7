//! Joins and splits DER elements.

use pkcs8::der::{AnyRef, Decode};

pub(super) const SEQUENCE: u8 = 0x30;

/// Encodes a DER element.
pub(super) fn element(tag: u8, content: &[u8]) -> Vec<u8> {
    if let Ok(length @ ..0x80) = u8::try_from(content.len()) {
        return [&[tag, length], content].concat();
    }
    let length = Vec::from_iter(content.len().to_be_bytes().into_iter().skip_while(|byte| *byte == 0));
    [&[tag, 0x80 | length.len() as u8], &length[..], content].concat()
}

/// The content of the element that `encoded` starts with. It is empty if the element is malformed.
pub(super) fn content(encoded: &[u8]) -> &[u8] {
    AnyRef::from_der_partial(encoded).map_or(&[], |(element, _)| element.value())
}

/// The encoded elements inside the element that `encoded` starts with, up to the first that is malformed.
pub(super) fn children(encoded: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = content(encoded);
    std::iter::from_fn(move || {
        let (_, after) = AnyRef::from_der_partial(rest).ok()?;
        rest.split_off(..rest.len() - after.len())
    })
}
