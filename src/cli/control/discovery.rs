//! Finds the cluster that a command is for, and its token.

use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use super::client::{Client, Url};
use crate::cli::container::Container;
use crate::cli::{Failure, environment, recorded_url, serve};
use crate::config::ConfigError;
use crate::http::Identity;

pub(super) enum Target {
    /// Given by `--url` or `OTTLA_URL`.
    Named(Client),
    /// The Ottla that is running on `./.ottla`.
    Recorded(Client),
    /// The default address, where another project's cluster may be.
    Guessed(Client),
}

impl Target {
    pub fn find(flag: Option<Url>) -> Result<Self, ConfigError> {
        let token = environment::token()?;
        if let Some(url) = if flag.is_some() { flag } else { environment::variable("OTTLA_URL")? } {
            return Ok(Self::Named(Client::new(url, token)));
        }
        let record = recorded_url::read(Path::new(serve::DATA_DIR)).ok();
        Ok(match record.and_then(|record| Some((record.url.parse().ok()?, record.token))) {
            Some((url, made_token)) => Self::Recorded(Client::new(url, made_token.or(token))),
            None => Self::Guessed(Client::new(Url::default(), token)),
        })
    }

    /// For `/health`, which needs no token and tells nothing of the data. The image's health check may run as any user.
    pub fn unchecked(self) -> Client {
        match self {
            Self::Named(client) | Self::Recorded(client) => client,
            Self::Guessed(client) => Client::new(client.url, None),
        }
    }

    /// Refuses a guessed cluster unless it is ephemeral or belongs here, and looks up the token that a cluster has made.
    /// `timeout` is how long the cluster may still take to start.
    pub fn connect(self, timeout: Duration) -> Result<Client, Failure> {
        let (client, is_guessed) = match self {
            Self::Recorded(client) => return Ok(client),
            Self::Named(client) if client.has_token() => return Ok(client),
            Self::Named(client) => (client, false),
            Self::Guessed(client) => (client, true),
        };
        let identity = Client::new(client.url.clone(), None).waiting(timeout).identity()?;
        let record = identity.data_dir.as_deref().ok_or(ErrorKind::NotFound.into()).and_then(recorded_url::read);
        let is_another_users = record.as_ref().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
        // Any server can name any directory, so its record counts only if it has the address that was called.
        let record = record.ok().and_then(|record| Some((record.url.parse::<Url>().ok()?, record.token)));
        let record = record.filter(|(url, _)| client.url.resolves_to(url));

        let has_data_here = record.is_some() || is_another_users;
        if is_guessed && !identity.is_ephemeral && !(has_data_here && is_of_this_project(&identity)) {
            return Err(Failure::new(format!(
                "what answers at {0} is neither ephemeral nor started in this directory, so it may be another project's \
                 cluster: to act on it, give --url {0} or set OTTLA_URL",
                client.url
            )));
        }
        Ok(match record {
            // A name such as `localhost` may have a second address, where someone else listens.
            Some((url, Some(token))) => Client::new(url, Some(token)),
            _ => client,
        })
    }
}

/// A container holds one project, whatever directory `docker exec` is run in.
fn is_of_this_project(identity: &Identity) -> bool {
    let is_started_here = std::env::current_dir().is_ok_and(|here| identity.working_dir == Some(here));
    is_started_here || Container::find().is_some()
}
