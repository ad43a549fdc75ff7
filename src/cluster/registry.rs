//! Connects the schema registry to a cluster: to its topic, its users, its faults and its events.

use std::sync::Arc;

use anyhow::Context;

use super::admin::LocalSchemaTopic;
use super::lifecycle::BrokerLifecycle;
use super::runtime::{ClusterRuntime, StartError};
use crate::config::{Address, ClusterSettings};
use crate::http_server::Token;
use crate::registry::{Logins, Registry, RegistryConfig, RegistryServer, ServerOptions};

/// A registry's ports. They are bound before the cluster starts, so that a port in use leaves no data behind.
pub(crate) struct BoundRegistry {
    server: RegistryServer,
    token: Option<Token>,
    is_secured: bool,
}

/// What a client needs to reach a registry.
pub(crate) struct RegistryEndpoint {
    pub url: String,
    pub token: Option<Token>,
}

pub(super) fn open(lifecycle: &Arc<BrokerLifecycle>) -> Arc<Registry> {
    let config = RegistryConfig::with_limits_of(&lifecycle.metadata.image().broker_defaults);
    Arc::new(Registry::new(Box::new(LocalSchemaTopic::new(lifecycle)), config))
}

impl BoundRegistry {
    /// A secured cluster's registry generates a token if it is given none.
    pub fn bind(addresses: &[Address], settings: &ClusterSettings, token: Option<Token>) -> Result<Self, StartError> {
        let server = RegistryServer::bind(addresses, settings.advertised_hosts()).map_err(|error| {
            let remedy = "choose another address with --registry HOST:PORT";
            StartError(anyhow::anyhow!("cannot serve the schema registry on {}: {error}; {remedy}", addresses[0]))
        })?;
        let is_secured = settings.is_secured();
        Ok(Self { server, token: token.or_else(|| is_secured.then(Token::generate)), is_secured })
    }

    pub fn endpoint(&self) -> RegistryEndpoint {
        RegistryEndpoint { url: self.server.url().to_owned(), token: self.token.clone() }
    }

    /// Serves requests in the background for as long as the cluster runs.
    pub fn serve(self, runtime: &ClusterRuntime) -> Result<(), StartError> {
        let _guard = runtime.handle().enter();
        let cluster = &runtime.state;
        let registry = cluster.registry.clone().expect("the settings that gave an address have a registry");
        let logins = || Logins::new(cluster.lifecycle.listener_security.sasl_configs(), cluster.metadata.clone());
        let options = ServerOptions {
            token: self.token,
            logins: self.is_secured.then(logins),
            services: Some(cluster.services.clone()),
            kafka_cluster_id: cluster.metadata.image().cluster_id.clone(),
        };
        self.server.serve(registry, options).context("cannot serve the schema registry").map_err(StartError)
    }
}
