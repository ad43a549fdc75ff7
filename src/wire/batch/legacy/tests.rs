use super::*;
use crate::wire::ErrorCode;
use crate::wire::batch::testing::TestBatch;

const UNLIMITED: usize = usize::MAX;

fn first_message(messages: &[u8]) -> LegacyMessage<'_> {
    LegacyMessage::new(&messages[..LOG_OVERHEAD + (&messages[LENGTH..]).get_u32() as usize]).unwrap()
}

#[test]
fn a_damaged_batch_does_not_get_new_checksums() {
    let mut stored = TestBatch::of(["a=1234"]).build().to_vec();
    let in_the_value = stored.len() - 2;
    stored[in_the_value] ^= 1;

    assert_eq!(down_convert(&stored, 1, 0, UNLIMITED).unwrap_err().code, ErrorCode::CorruptMessage);
}

#[test]
fn the_limit_on_expansion_counts_the_messages_which_are_larger_than_their_records() {
    let stored = TestBatch::of(["a"; 1000]).compressed(Codec::Gzip).build();

    assert_eq!(down_convert(&stored, 1, 0, 34_999).unwrap_err().code, ErrorCode::MessageTooLarge);
    assert!(down_convert(&stored, 1, 0, 35_000).is_ok());
}

#[test]
fn a_batch_past_the_limit_on_expansion_is_left_to_the_next_fetch() {
    let stored = TestBatch::of(["a".repeat(1000)]).compressed(Codec::Lz4).build().repeat(10);
    let offset_after_first = |limit| {
        let messages = down_convert(&stored, 1, 0, limit).unwrap();
        (&messages[first_message(&messages).0.len()..]).get_i64()
    };

    assert_eq!([2000, UNLIMITED].map(offset_after_first), [-1, 0]);
}

#[test]
fn a_wrapper_that_expands_without_end_is_stopped() {
    for codec in [Codec::Gzip, Codec::Snappy, Codec::Lz4] {
        let stored = TestBatch::of(["a".repeat(1_000_000)]).compressed(codec).build();
        let messages = down_convert(&stored, 0, 0, UNLIMITED).unwrap();
        let wrapper = first_message(&messages);
        let mut sizes = Vec::new();

        let stopped = wrapper.visit_inner_messages(500_000, |_| panic!("the message is over the limit"));
        let finished = wrapper.visit_inner_messages(2_000_000, |message| sizes.push(message.0.len()));

        assert!(matches!(stopped, Err(MalformedBatch::TooLarge(500_000))) && finished.is_ok());
        assert_eq!(sizes, [1_000_026]);
    }
}
