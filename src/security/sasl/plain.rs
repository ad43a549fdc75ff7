//! PLAIN (RFC 4616): one token, which is an authorization id, a user and a password with zero bytes between them.

use std::collections::BTreeMap;

use ring::digest::{Digest, SHA256, digest};
use subtle::ConstantTimeEq;

use super::{Denial, Step, shown};

/// Passwords are compared by their digests, so that the time taken does not tell even their lengths.
pub(super) struct Users(BTreeMap<String, Digest>);

impl Users {
    pub fn verify(&self, token: &str) -> Result<Step, Denial> {
        let [authorization_id, user, password] = parse(token)?;
        let given = digest(&SHA256, password.as_bytes());
        let invalid = |reason| Err(Denial::telling("Authentication failed: Invalid username or password", reason));
        match self.0.get(user).map(|known| bool::from(known.as_ref().ct_eq(given.as_ref()))) {
            None => invalid(format!("there is no user {}", shown(user))),
            Some(false) => invalid(format!("the password of {} is wrong", shown(user))),
            Some(true) if !["", user].contains(&authorization_id) => Err(Denial::impersonation(user)),
            Some(true) => Ok(Step::Accept { user: user.to_owned(), reply: String::new(), expires_ms: None }),
        }
    }
}

/// Gives the authorization id, the user and the password.
pub(crate) fn parse(token: &str) -> Result<[&str; 3], Denial> {
    let missing = |part| Denial::telling(format!("Authentication failed: {part} not specified"), format!("no {part}"));
    // Kafka stops counting at four.
    match token.splitn(4, '\0').collect::<Vec<_>>()[..] {
        [_, "", _] => Err(missing("username")),
        [_, _, ""] => Err(missing("password")),
        [authorization_id, user, password] => Ok([authorization_id, user, password]),
        ref parts => Err(Denial::telling(
            format!("Invalid SASL/PLAIN response: expected 3 tokens, got {}", parts.len()),
            "the token is malformed",
        )),
    }
}

/// Of two passwords for one user, the later counts.
impl<'a> FromIterator<(&'a str, &'a String)> for Users {
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a String)>>(users: I) -> Self {
        Self(
            users.into_iter().map(|(name, password)| (name.to_owned(), digest(&SHA256, password.as_bytes()))).collect(),
        )
    }
}
