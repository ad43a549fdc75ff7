//! The quota on partitions that are created or deleted (KIP-599), like Kafka's `ControllerMutationQuotaManager`.
//!
//! Each client has a bucket of tokens, which fills at the quota's rate and holds all the windows' worth. A mutation of
//! any size passes while the bucket is not overdrawn.

use std::time::Instant;

use super::precedence::{self, QuotaClient};
use super::rate::Windows;
use super::sensors::Sensors;
use super::{QuotaType, Throttle};
use crate::config::broker_keys;
use crate::controller::MetadataImage;

#[derive(Default)]
pub(crate) struct ControllerMutationQuotaManager {
    /// None is a bucket that has not been used, and so is full.
    buckets: Sensors<Option<TokenBucket>>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Enforcement {
    /// A mutation is refused while the bucket is overdrawn.
    Strict,
    /// Every mutation passes, for request versions from before THROTTLING_QUOTA_EXCEEDED.
    Permissive,
}

struct TokenBucket {
    tokens: f64,
    updated: Instant,
}

impl ControllerMutationQuotaManager {
    /// Takes a token for each partition. Returns the time until the bucket is no longer overdrawn: under
    /// [`Enforcement::Strict`] only if it was already, and then nothing is taken and the mutation must be refused.
    pub fn record(
        &self,
        image: &MetadataImage,
        client: QuotaClient<'_>,
        partitions: usize,
        enforcement: Enforcement,
        now: Instant,
    ) -> Option<Throttle> {
        if image.quotas.is_empty() {
            return None;
        }
        let quota = precedence::find(&image.quotas, QuotaType::ControllerMutation, client)?;
        let windows = Windows::from_config(
            &image.broker_defaults,
            broker_keys::CONTROLLER_QUOTA_WINDOW_NUM,
            broker_keys::CONTROLLER_QUOTA_WINDOW_SIZE_SECONDS,
        );
        let capacity = quota.limit * windows.span_ms(windows.count) as f64 / 1000.0;
        let throttle = |tokens: f64| Throttle::new(QuotaType::ControllerMutation, -tokens / quota.limit * 1000.0);
        self.buckets.update(quota.shared_by, |bucket| {
            let bucket = bucket.get_or_insert(TokenBucket { tokens: capacity, updated: now });
            let refill = quota.limit * now.saturating_duration_since(bucket.updated).as_secs_f64();
            *bucket = TokenBucket { tokens: capacity.min(bucket.tokens + refill), updated: now };
            if enforcement == Enforcement::Strict
                && let Some(refusal) = throttle(bucket.tokens)
            {
                return Some(refusal);
            }
            bucket.tokens -= partitions as f64;
            throttle(bucket.tokens).filter(|_| enforcement == Enforcement::Permissive)
        })
    }
}
