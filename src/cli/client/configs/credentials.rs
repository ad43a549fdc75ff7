//! Users' SCRAM credentials. A password is salted here, and never sent.

use std::collections::BTreeMap;

use kafka_protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use kafka_protocol::messages::describe_user_scram_credentials_request::UserName;
use kafka_protocol::messages::{AlterUserScramCredentialsRequest, DescribeUserScramCredentialsRequest};
use serde_json::{Value, json};

use super::{Change, Kind, Part};
use crate::cli::client::Shared;
use crate::cli::client::error::{Error, Result, check_with, require};
use crate::cli::client::net::{Session, To, text};
use crate::cli::client::output::{joined, warn};
use crate::cli::container::Container;
use crate::security::{SaltedPassword, Scram};

/// A broker without SCRAM has no credentials.
pub(super) fn describe(session: &mut Session, user: Option<&str>) -> Result<Vec<(Value, String)>> {
    let users = user.map(|name| vec![UserName::default().with_name(text(name))]);
    let request = DescribeUserScramCredentialsRequest::default().with_users(users);
    let users =
        match session.ask(To::Any, &request, |it| check_with(it.error_code, &it.error_message).map(|()| it.results)) {
            Err(Error::Unsupported(_)) => Vec::new(),
            users => users?,
        };
    let reports = users.iter().filter(|user| user.error_code == 0).map(|user| {
        let mechanism = |code| Scram::from_code(code).map_or("UNKNOWN", Scram::name);
        let iterations =
            BTreeMap::from_iter(user.credential_infos.iter().map(|it| (mechanism(it.mechanism), it.iterations)));
        let list = joined(iterations.iter().map(|(mechanism, count)| format!("{mechanism}=iterations={count}")), ", ");
        let json = json!({"entity": {"user": user.user.as_str()}, "scram_iterations": iterations});
        (json, format!("SCRAM credential configs for user-principal '{}' are {list}\n", user.user))
    });
    Ok(reports.collect())
}

pub(super) fn concerns(change: &Change) -> bool {
    change.added.keys().chain(&change.deleted).any(|name| Scram::named(name).is_some())
}

pub(super) fn alter(session: &mut Session, entity: &[Part], change: &Change, shared: &Shared) -> Result<()> {
    let user = match entity {
        [Part { kind: Kind::Users, name: Some(user) }] if !user.is_empty() => *user,
        _ => return Err(Error::invalid("a SCRAM credential belongs to one user, and to no client or default")),
    };
    let additions = change.added.iter().map(|(name, value)| addition(mechanism(name)?, value));
    let additions = additions.collect::<Result<Vec<_>>>()?;
    // With ZooKeeper, users could be made before any broker ran.
    if let Some(container) = Container::find().filter(|_| shared.zookeeper.is_some() && change.deleted.is_empty())
        && !session.is_reachable()
    {
        warn("no broker runs yet: the user is kept for one that starts in this container");
        let users: Vec<_> = additions.iter().map(|salted| salted.option_for(user)).collect();
        return container.keep_users(&users).map_err(Error::from);
    }
    let deletion =
        |name| Ok(ScramCredentialDeletion::default().with_name(text(user)).with_mechanism(mechanism(name)?.code()));
    let deletions = change.deleted.iter().map(String::as_str).map(deletion).collect::<Result<Vec<_>>>()?;
    let upsertions: Vec<_> = additions.into_iter().map(|salted| upsertion(user, salted)).collect();
    // A broker refuses a request that names a user twice, which ZooKeeper did not mind.
    if shared.zookeeper.is_some() {
        deletions.into_iter().try_for_each(|one| send(session, vec![one], Vec::new()))?;
        return upsertions.into_iter().try_for_each(|one| send(session, Vec::new(), vec![one]));
    }
    send(session, deletions, upsertions)
}

fn send(
    session: &mut Session,
    deletions: Vec<ScramCredentialDeletion>,
    upsertions: Vec<ScramCredentialUpsertion>,
) -> Result<()> {
    let request = AlterUserScramCredentialsRequest::default().with_deletions(deletions).with_upsertions(upsertions);
    session
        .ask(To::Any, &request, |it| it.results.iter().try_for_each(|it| check_with(it.error_code, &it.error_message)))
}

fn mechanism(name: &str) -> Result<Scram> {
    Scram::named(name)
        .ok_or_else(|| Error::Invalid(format!("{name} is no SCRAM mechanism, and cannot be altered together with one")))
}

/// Reads `[iterations=N,]password=P`, where -1 iterations are the default. No message repeats it.
fn addition(scram: Scram, value: &str) -> Result<SaltedPassword> {
    let name = scram.name();
    let malformed = || Error::Invalid(format!("write {name}=[password=P] or {name}=[iterations=N,password=P]"));
    let (count, rest) =
        value.strip_prefix("iterations=").and_then(|rest| rest.split_once(',')).unwrap_or(("-1", value));
    let password = rest.strip_prefix("password=").ok_or_else(malformed)?;
    require(!password.is_empty(), "a password cannot be empty")?;
    let iterations = Scram::iterations(Some(count).filter(|count| *count != "-1")).map_err(Error::invalid)?;
    Ok(scram.salt(password, None, iterations))
}

fn upsertion(user: &str, salted: SaltedPassword) -> ScramCredentialUpsertion {
    ScramCredentialUpsertion::default()
        .with_name(text(user))
        .with_mechanism(salted.mechanism.code())
        .with_iterations(salted.iterations as i32)
        .with_salt(salted.salt.into())
        .with_salted_password(salted.bytes.into())
}
