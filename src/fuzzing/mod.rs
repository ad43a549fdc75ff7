//! What the programs in `fuzz/` call. It exists only for them and for the test below, which keeps it working.
//!
//! A target takes any bytes, touches no file and no socket, and panics only on a fault of Ottla's.

mod batches;
mod environment;
mod frames;
mod recovery;
mod sasl;

/// Something to fuzz, with valid inputs to start from.
pub struct Target {
    /// Takes one input.
    pub run: fn(&[u8]),
    /// Makes inputs that get past the first checks.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

/// Requests, through dispatch and the handlers of a broker.
pub const FRAMES: Target = Target { run: frames::run, seeds: frames::seeds };
/// A produced batch, through admission, the log and compaction.
pub const BATCHES: Target = Target { run: batches::run, seeds: batches::seeds };
/// Damage to the files of a partition, through recovery.
pub const RECOVERY: Target = Target { run: recovery::run, seeds: recovery::seeds };
/// SASL tokens and JAAS text.
pub const SASL: Target = Target { run: sasl::run, seeds: sasl::seeds };
/// The variables of Kafka's images, through to the settings.
pub const ENVIRONMENT: Target = Target { run: environment::run, seeds: environment::seeds };

/// The pieces of an input, each after its length in two bytes. The last is what is left, if that is less.
fn pieces(mut input: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (length, rest) = input.split_first_chunk()?;
        let piece;
        (piece, input) = rest.split_at(rest.len().min(u16::from_be_bytes(*length).into()));
        Some(piece)
    })
}

/// The input that has these [`pieces`].
fn joined(pieces: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    let with_length = |piece: &[u8]| [&(piece.len() as u16).to_be_bytes(), piece].concat();
    pieces.into_iter().flat_map(|piece| with_length(piece.as_ref())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Runs some of the seeds, as they are and with a few bytes changed.
    fn sample(target: Target) {
        let (mut dice, seeds) = (fastrand::Rng::with_seed(1), (target.seeds)());
        for _ in 0..25 {
            let mut input = dice.choice(&seeds).unwrap().clone();
            for _ in 0..3 {
                (target.run)(&input);
                let position = dice.usize(..input.len());
                input[position] = dice.u8(..);
            }
        }
    }

    #[test]
    fn no_changed_seed_causes_a_panic() {
        [FRAMES, BATCHES, RECOVERY, SASL, ENVIRONMENT].into_iter().for_each(sample);
    }
}
