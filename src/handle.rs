//! The library's handle on a running cluster.

use std::fmt;

use crate::Builder;
use crate::cluster::Running;

/// A running Kafka cluster.
///
/// Dropping it stops the brokers and frees their ports. It also removes their files, unless they
/// are in a [`data_dir`](Builder::data_dir). It may be started and dropped inside an async runtime:
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let kafka = ottla::Cluster::builder().start()?;
/// tokio::net::TcpStream::connect(kafka.bootstrap_servers()).await?;
/// # Ok(())
/// # }
/// ```
#[must_use = "dropping a cluster stops it"]
pub struct Cluster {
    pub(crate) running: Running,
}

impl Cluster {
    /// Begins to describe a cluster: one broker on a free loopback port, with its data in a
    /// temporary directory.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The value for a client's `bootstrap.servers`: each broker's `HOST:PORT`, joined by commas.
    pub fn bootstrap_servers(&self) -> String {
        self.running.bootstrap_servers()
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Cluster").field("bootstrap_servers", &self.bootstrap_servers()).finish_non_exhaustive()
    }
}
