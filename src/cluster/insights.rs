//! The cluster's findings.

#![allow(dead_code)]

use super::Nodes;
use crate::insight::{Finding, Rebalance};

impl Nodes {
    /// Warnings first, and then the oldest.
    pub async fn findings(&self) -> Vec<Finding> {
        Vec::new()
    }

    /// A group's last rebalances, oldest first.
    pub fn rebalances(&self, group: &str) -> Vec<Rebalance> {
        self.fabric.insights.rebalances(group)
    }
}
