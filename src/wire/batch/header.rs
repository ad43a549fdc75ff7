//! The 61-byte header of a record batch, laid out as in Kafka's `DefaultRecordBatch`.

use crc_fast::{CrcAlgorithm, Digest};

use super::Codec;
use crate::wire::{LeaderEpoch, Offset, ProducerEpoch, ProducerId};

pub(crate) const HEADER_BYTES: usize = 61;
/// The magic byte of the only message format that Kafka 4 accepts.
pub(crate) const MAGIC: u8 = 2;
pub(crate) const NO_TIMESTAMP: i64 = -1;

// The position of each field. The checksum covers everything from the attributes on, so the base offset and the leader
// epoch can be assigned without reading the records.
const BASE_OFFSET: usize = 0;
const LENGTH: usize = 8;
const LEADER_EPOCH: usize = 12;
const MAGIC_BYTE: usize = 16;
const CHECKSUM: usize = 17;
const ATTRIBUTES: usize = 21;
const LAST_OFFSET_DELTA: usize = 23;
const BASE_TIMESTAMP: usize = 27;
const MAX_TIMESTAMP: usize = 35;
const PRODUCER_ID: usize = 43;
const PRODUCER_EPOCH: usize = 51;
const BASE_SEQUENCE: usize = 53;
const RECORD_COUNT: usize = 57;

// Bits of the attributes' low byte. The high byte is unused.
const FLAGS: usize = ATTRIBUTES + 1;
const CODEC: u8 = 0x07;
const LOG_APPEND_TIME: u8 = 0x08;
const TRANSACTIONAL: u8 = 0x10;
const CONTROL: u8 = 0x20;
const DELETE_HORIZON: u8 = 0x40;

/// A batch header. Unless it comes from [`Self::parse_unchecked`], its magic is 2 and its length covers at least the
/// header.
#[derive(Clone, Copy)]
pub(crate) struct BatchHeader([u8; HEADER_BYTES]);

impl BatchHeader {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let header = Self::parse_unchecked(bytes)?;
        let length = i32::from_be_bytes(header.get(LENGTH));
        (header.0[MAGIC_BYTE] == MAGIC && length >= (HEADER_BYTES - LEADER_EPOCH) as i32).then_some(header)
    }

    /// Reads a header without checking its magic or its length, as Kafka does when it first inspects a Produce request.
    pub fn parse_unchecked(bytes: &[u8]) -> Option<Self> {
        bytes.first_chunk().copied().map(Self)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The size of the whole batch in bytes, including the header.
    pub fn size(&self) -> usize {
        LEADER_EPOCH + u32::from_be_bytes(self.get(LENGTH)) as usize
    }

    pub fn base_offset(&self) -> Offset {
        i64::from_be_bytes(self.get(BASE_OFFSET))
    }

    pub fn last_offset_delta(&self) -> i32 {
        i32::from_be_bytes(self.get(LAST_OFFSET_DELTA))
    }

    pub fn last_offset(&self) -> Offset {
        self.base_offset().saturating_add(self.last_offset_delta().into())
    }

    pub fn next_offset(&self) -> Offset {
        self.last_offset().saturating_add(1)
    }

    pub fn leader_epoch(&self) -> Option<LeaderEpoch> {
        Some(LeaderEpoch(i32::from_be_bytes(self.get(LEADER_EPOCH)))).filter(|epoch| epoch.0 >= 0)
    }

    pub fn checksum(&self) -> u32 {
        u32::from_be_bytes(self.get(CHECKSUM))
    }

    /// Starts the batch's CRC-32C with the header's bytes. Update it with the body to complete it.
    pub fn checksum_of_header(&self) -> Digest {
        let mut checksum = Digest::new(CrcAlgorithm::Crc32Iscsi);
        checksum.update(&self.0[ATTRIBUTES..]);
        checksum
    }

    pub(super) fn checksum_with(&self, body: &[u8]) -> u32 {
        let mut checksum = self.checksum_of_header();
        checksum.update(body);
        checksum.finalize() as u32
    }

    /// The batch's codec, or `None` if the id is unknown.
    pub fn codec(&self) -> Option<Codec> {
        Codec::from_id(self.0[FLAGS] & CODEC)
    }

    pub fn has_log_append_time(&self) -> bool {
        self.0[FLAGS] & LOG_APPEND_TIME != 0
    }

    pub fn is_transactional(&self) -> bool {
        self.0[FLAGS] & TRANSACTIONAL != 0
    }

    pub fn is_control(&self) -> bool {
        self.0[FLAGS] & CONTROL != 0
    }

    pub fn base_timestamp(&self) -> i64 {
        i64::from_be_bytes(self.get(BASE_TIMESTAMP))
    }

    /// The time after which compaction may remove this batch's tombstones or marker. It is stored in place of the base
    /// timestamp (KIP-534).
    pub fn delete_horizon(&self) -> Option<i64> {
        (self.0[FLAGS] & DELETE_HORIZON != 0).then(|| self.base_timestamp())
    }

    pub fn max_timestamp(&self) -> i64 {
        i64::from_be_bytes(self.get(MAX_TIMESTAMP))
    }

    pub fn producer_id(&self) -> Option<ProducerId> {
        Some(ProducerId(i64::from_be_bytes(self.get(PRODUCER_ID)))).filter(|id| id.0 >= 0)
    }

    /// Whether Kafka's `MemoryRecordsBuilder` accepts the producer's fields. To it, only -1 means that there is no id.
    pub fn has_consistent_producer(&self) -> bool {
        match i64::from_be_bytes(self.get(PRODUCER_ID)) {
            -1 => !self.is_transactional(),
            _ => self.producer_epoch().0 != -1 && self.base_sequence() >= 0,
        }
    }

    pub fn producer_epoch(&self) -> ProducerEpoch {
        ProducerEpoch(i16::from_be_bytes(self.get(PRODUCER_EPOCH)))
    }

    /// The producer id, if this batch is part of a transaction or is its marker.
    pub fn transactional_producer_id(&self) -> Option<ProducerId> {
        self.producer_id().filter(|_| self.is_transactional())
    }

    pub fn base_sequence(&self) -> i32 {
        i32::from_be_bytes(self.get(BASE_SEQUENCE))
    }

    /// The sequence number of the last record, or -1 if the batch has none. Sequence numbers wrap from `i32::MAX` to 0.
    pub fn last_sequence(&self) -> i32 {
        match self.base_sequence() {
            -1 => -1,
            base => base.wrapping_add(self.last_offset_delta()) & i32::MAX,
        }
    }

    pub fn record_count(&self) -> i32 {
        i32::from_be_bytes(self.get(RECORD_COUNT))
    }

    /// Sets the base offset and the partition leader epoch. The checksum does not cover them, so it stays valid.
    pub fn set_offset_and_epoch(&mut self, base_offset: Offset, leader_epoch: LeaderEpoch) {
        self.set(BASE_OFFSET, base_offset.to_be_bytes());
        self.set(LEADER_EPOCH, leader_epoch.0.to_be_bytes());
    }

    /// Sets the timestamp type to CreateTime, with this max timestamp. The checksum is recomputed only on a change.
    pub fn set_create_time(&mut self, max_timestamp: i64, body: &[u8]) {
        if self.has_log_append_time() || self.max_timestamp() != max_timestamp {
            self.set_flag(LOG_APPEND_TIME, false);
            self.clear_unused_attributes();
            self.set_max_timestamp(max_timestamp);
            self.update_length_and_checksum(body);
        }
    }

    /// Sets the timestamp type to LogAppendTime, which gives every record this timestamp. The checksum is recomputed
    /// only on a change.
    pub fn set_log_append_time(&mut self, timestamp: i64, body: &[u8]) {
        if !self.has_log_append_time() || self.max_timestamp() != timestamp {
            self.set_flag(LOG_APPEND_TIME, true);
            self.clear_unused_attributes();
            self.set_max_timestamp(timestamp);
            self.update_length_and_checksum(body);
        }
    }

    /// The header of a batch with no records and no producer id.
    pub(super) fn empty() -> Self {
        let mut header = Self([0; HEADER_BYTES]);
        header.0[MAGIC_BYTE] = MAGIC;
        header.set_producer(ProducerId(-1), ProducerEpoch(-1), -1);
        header
    }

    pub(super) fn set_producer(&mut self, id: ProducerId, epoch: ProducerEpoch, base_sequence: i32) {
        self.set(PRODUCER_ID, id.0.to_be_bytes());
        self.set(PRODUCER_EPOCH, epoch.0.to_be_bytes());
        self.set(BASE_SEQUENCE, base_sequence.to_be_bytes());
    }

    pub(super) fn set_transactional(&mut self) {
        self.set_flag(TRANSACTIONAL, true);
    }

    pub(super) fn set_control(&mut self) {
        self.set_flag(CONTROL, true);
    }

    pub(super) fn set_codec(&mut self, codec: Codec) {
        self.0[FLAGS] = self.0[FLAGS] & !CODEC | codec as u8;
    }

    /// Kafka drops the bits that it does not know whenever it writes the attributes.
    pub(super) fn clear_unused_attributes(&mut self) {
        self.0[ATTRIBUTES] = 0;
        self.0[FLAGS] &= CODEC | LOG_APPEND_TIME | TRANSACTIONAL | CONTROL | DELETE_HORIZON;
    }

    /// Sets the base timestamp, which replaces any delete horizon.
    pub(super) fn set_base_timestamp(&mut self, timestamp: i64) {
        self.set(BASE_TIMESTAMP, timestamp.to_be_bytes());
        self.set_flag(DELETE_HORIZON, false);
    }

    pub(super) fn set_delete_horizon(&mut self, horizon: i64) {
        self.set(BASE_TIMESTAMP, horizon.to_be_bytes());
        self.set_flag(DELETE_HORIZON, true);
    }

    pub(super) fn set_max_timestamp(&mut self, timestamp: i64) {
        self.set(MAX_TIMESTAMP, timestamp.to_be_bytes());
    }

    pub(super) fn set_last_offset_delta(&mut self, delta: i32) {
        self.set(LAST_OFFSET_DELTA, delta.to_be_bytes());
    }

    pub(super) fn set_record_count(&mut self, count: i32) {
        self.set(RECORD_COUNT, count.to_be_bytes());
    }

    /// Sets the length and the checksum. Call it last, because they depend on the other fields and on the body.
    pub(super) fn update_length_and_checksum(&mut self, body: &[u8]) {
        self.set(LENGTH, ((HEADER_BYTES - LEADER_EPOCH + body.len()) as u32).to_be_bytes());
        self.set(CHECKSUM, self.checksum_with(body).to_be_bytes());
    }

    fn set_flag(&mut self, flag: u8, on: bool) {
        self.0[FLAGS] = self.0[FLAGS] & !flag | if on { flag } else { 0 };
    }

    fn get<const N: usize>(&self, field: usize) -> [u8; N] {
        std::array::from_fn(|index| self.0[field + index])
    }

    fn set<const N: usize>(&mut self, field: usize, bytes: [u8; N]) {
        self.0[field..field + N].copy_from_slice(&bytes);
    }
}
