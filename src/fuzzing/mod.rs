//! The fuzz targets that the programs in `fuzz/` call. This module is built only for them, and for the smoke test
//! below.
//!
//! A target accepts any bytes, and uses no real file or socket. A panic always means a bug in Ottla.

mod batches;
mod environment;
mod frames;
mod message_sets;
#[cfg(feature = "registry")]
mod protobuf;
mod recovery;
#[cfg(feature = "registry")]
mod registry;
mod sasl;
#[cfg(feature = "registry")]
mod schemas;

/// A fuzz target, with valid inputs to start from.
pub struct Target {
    /// Runs the target on one input.
    pub run: fn(&[u8]),
    /// Returns the seed corpus: inputs that pass the first checks.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

/// Request frames, through the request pipeline and the handlers of a broker.
pub const FRAMES: Target = Target { run: frames::run, seeds: frames::seeds };
/// Produced batches, through validation, the log and compaction.
pub const BATCHES: Target = Target { run: batches::run, seeds: batches::seeds };
/// Produced messages of the formats 0 and 1, through the conversion to a batch and back.
pub const MESSAGE_SETS: Target = Target { run: message_sets::run, seeds: message_sets::seeds };
/// Corruption of a partition's files, through recovery.
pub const RECOVERY: Target = Target { run: recovery::run, seeds: recovery::seeds };
/// Requests to the schema registry, through its routes, its rules and the replay of its topic.
#[cfg(feature = "registry")]
pub const REGISTRY: Target = Target { run: registry::run, seeds: registry::seeds };
/// SASL tokens and JAAS text.
pub const SASL: Target = Target { run: sasl::run, seeds: sasl::seeds };
/// The environment variables of Kafka's container images, through config resolution.
pub const ENVIRONMENT: Target = Target { run: environment::run, seeds: environment::seeds };
/// Avro schemas and records, through the registry's parser, comparison and conversions.
#[cfg(feature = "registry")]
pub const AVRO: Target = Target { run: schemas::run_avro, seeds: schemas::avro_seeds };
/// JSON Schemas and records, through the registry's parser, comparison and validation.
#[cfg(feature = "registry")]
pub const JSON_SCHEMA: Target = Target { run: schemas::run_json, seeds: schemas::json_seeds };
/// Protobuf text, descriptors and records, through the registry's parser, printer, comparison and conversions.
#[cfg(feature = "registry")]
pub const PROTOBUF: Target = Target { run: protobuf::run, seeds: protobuf::seeds };

/// Splits an input into chunks, each prefixed by a two-byte length. The last chunk may be shorter than it declares.
fn split_chunks(mut input: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (length, rest) = input.split_first_chunk()?;
        let chunk;
        (chunk, input) = rest.split_at(rest.len().min(u16::from_be_bytes(*length).into()));
        Some(chunk)
    })
}

/// The inverse of [`split_chunks`].
fn join_chunks(chunks: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let with_length = |chunk: &[u8]| [&(chunk.len() as u16).to_be_bytes(), chunk].concat();
    chunks.into_iter().flat_map(|chunk| with_length(chunk.as_ref())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs a sample of the seeds, unchanged and with a few bytes mutated.
    fn sample(target: Target) {
        let mut random = fastrand::Rng::with_seed(1);
        let seeds = (target.seeds)();
        for _ in 0..25 {
            let mut input = random.choice(&seeds).unwrap().clone();
            for _ in 0..3 {
                (target.run)(&input);
                let position = random.usize(..input.len());
                input[position] = random.u8(..);
            }
        }
    }

    #[test]
    fn no_changed_seed_causes_a_panic() {
        [FRAMES, BATCHES, MESSAGE_SETS, RECOVERY, SASL, ENVIRONMENT].into_iter().for_each(sample);
        #[cfg(feature = "registry")]
        [AVRO, JSON_SCHEMA, PROTOBUF].into_iter().for_each(sample);
    }
}
