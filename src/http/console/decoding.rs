//! Whether a page shows records as data. It does by default, where the cluster has a schema registry.

use maud::{Markup, html};

use super::list_view::ListView;
use super::text::sentence;
use crate::cluster::{ClusterState, ControlError};
use crate::controller;
use crate::http::schemas::decoder_if;
use crate::registry::records::Decoder;

const RAW: &str = "raw";

pub(super) struct Decoding {
    is_possible: bool,
    /// Why records are shown as bytes, although the page should decode them.
    failure: Option<ControlError>,
}

impl Decoding {
    /// Also returns the decoder, unless the page shows bytes.
    pub async fn choose(cluster: &ClusterState, topic: &str, view: &ListView) -> (Self, Option<Decoder>) {
        // The records of Kafka's own topics start with a zero byte too.
        let is_possible = cluster.registry.is_some() && !controller::is_internal(topic);
        match decoder_if(is_possible && view.show != RAW, cluster).await {
            Ok(decoder) => (Self { is_possible, failure: None }, decoder),
            Err(error) => (Self { is_possible, failure: Some(error) }, None),
        }
    }

    /// Renders the links to the page's two forms.
    pub fn switch(&self, view: &ListView) -> Markup {
        html! { @if self.is_possible { (view.choices(&[("", "Decoded"), (RAW, "Raw")])) } }
    }

    pub fn notice(&self) -> Markup {
        html! {
            @if let Some(error) = &self.failure {
                p #undecoded .notice.warning { "Records are shown as bytes, since " (sentence(&error.to_string())) }
            }
        }
    }
}
