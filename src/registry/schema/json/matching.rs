//! Pairs the branches of two combined schemas, one to one.

use std::collections::{HashMap, VecDeque};

/// Whether each of `few` things can have one of `many` to itself, where `fits` says which may be paired.
///
/// This searches breadth first for augmenting paths. It starts after the last one taken, so that two lists
/// in the same order need one question for each pair.
pub(super) fn covers<E>(
    few: usize,
    many: usize,
    mut fits: impl FnMut(usize, usize) -> Result<bool, E>,
) -> Result<bool, E> {
    let mut owners: Vec<Option<usize>> = vec![None; many];
    let mut partners: Vec<Option<usize>> = vec![None; few];
    let mut last_taken = many.saturating_sub(1);
    for start in 0..few {
        let mut reached_from = HashMap::new();
        let mut queue = VecDeque::from([start]);
        let mut free = None;
        while let Some(left) = queue.pop_front().filter(|_| free.is_none()) {
            for right in (last_taken + 1..many).chain(0..=last_taken) {
                if !fits(left, right)? || reached_from.contains_key(&right) {
                    continue;
                }
                reached_from.insert(right, left);
                queue.extend(owners[right]);
                if owners[right].is_none() {
                    free = Some(right);
                    break;
                }
            }
        }
        let Some(taken) = free else { return Ok(false) };
        last_taken = taken;
        while let Some(right) = free {
            let left = reached_from[&right];
            owners[right] = Some(left);
            free = partners[left].replace(right);
        }
    }
    Ok(true)
}
