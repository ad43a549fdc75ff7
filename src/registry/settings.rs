//! Reading and changing configs and modes.
//!
//! A subject without a setting of its own has that of its context, then that of the global scope, and then the default.
//! The fields of configs in different scopes are not merged.

use super::config::{CompatibilityLevel, Config, Mode};
use super::content::RuleSet;
use super::deletion::{check_unreferenced, version_tombstones};
use super::record::RegistryRecord;
use super::state::{Deleted, ENTRY_BYTES};
use super::store::Change;
use super::subject::{self, GLOBAL_SCOPE};
use super::{Registry, RegistryError};

pub(super) const MAX_CONFIG_BYTES: usize = 64 * 1024;

/// Configs.
impl Registry {
    /// Returns the level that a subject's next version must meet.
    pub fn compatibility_level(&self, subject: &str) -> CompatibilityLevel {
        self.effective_config(subject).compatibility_level.unwrap_or(self.config.compatibility_level)
    }

    /// Returns the config that applies in a scope. It always has a level.
    pub(super) fn effective_config(&self, scope: &str) -> Config {
        let state = self.store.state();
        self.with_level(enclosing_scopes(scope).iter().find_map(|scope| state.config(scope)).map(|config| &**config))
    }

    /// Returns the config that is set on this very scope. The two outermost scopes always have one.
    pub(super) fn own_config(&self, scope: &str) -> Option<Config> {
        let own = self.store.state().config(scope).cloned();
        (own.is_some() || is_outermost(scope)).then(|| self.with_level(own.as_deref()))
    }

    /// Returns the subject that requests for `subject` go to.
    pub(super) fn resolve_alias(&self, subject: String) -> String {
        let state = self.store.state();
        let alias = state.config(&subject).and_then(|config| config.alias.as_deref());
        match alias.filter(|alias| !alias.is_empty() && !subject::is_context(&subject)) {
            Some(alias) => subject::resolve(subject::context_of(&subject), alias),
            None => subject,
        }
    }

    /// Returns the new config, which `update` makes from the scope's own.
    pub(super) fn decide_config(
        &self,
        scope: &str,
        update: impl FnOnce(Config) -> Result<Config, RegistryError>,
    ) -> Result<Change<Config>, RegistryError> {
        subject::check_scope(scope)?;
        let old = self.store.state().config(scope).cloned();
        let config = update(old.as_deref().cloned().unwrap_or_default())?;
        [&config.default_rule_set, &config.override_rule_set].into_iter().flatten().try_for_each(RuleSet::validate)?;
        if config.bytes() > MAX_CONFIG_BYTES {
            return Err(RegistryError::too_large("config", MAX_CONFIG_BYTES));
        }
        self.check_writable(scope)?;
        let growth = match old {
            Some(old) => config.bytes().saturating_sub(old.bytes()),
            None => ENTRY_BYTES + scope.len() + config.bytes(),
        };
        self.check_room_for(0, growth)?;
        let record = RegistryRecord::Config { scope: scope.to_owned(), config: Some(Box::new(config.clone())) };
        Ok(Change { records: vec![record], result: config })
    }

    /// Returns the config that is removed.
    pub(super) fn decide_config_deletion(&self, scope: &str) -> Result<Change<Config>, RegistryError> {
        let old = self.own_config(scope).ok_or_else(|| RegistryError::subject_not_found(scope))?;
        self.check_writable(scope)?;
        Ok(Change { records: vec![RegistryRecord::Config { scope: scope.to_owned(), config: None }], result: old })
    }

    fn with_level(&self, config: Option<&Config>) -> Config {
        let mut config = config.cloned().unwrap_or_default();
        config.compatibility_level.get_or_insert(self.config.compatibility_level);
        config
    }
}

/// Modes.
impl Registry {
    /// Returns the mode that applies in a scope.
    pub fn effective_mode(&self, scope: &str) -> Mode {
        let state = self.store.state();
        let mode_in = |scope| enclosing_scopes(scope).iter().find_map(|scope| state.mode(scope));
        mode_in("").filter(|mode| *mode == Mode::ReadonlyOverride).or_else(|| mode_in(scope)).unwrap_or(Mode::Readwrite)
    }

    /// Returns the mode that is set on this very scope, or that overrides it. The two outermost scopes always have one.
    pub(super) fn own_mode(&self, scope: &str) -> Option<Mode> {
        let state = self.store.state();
        let own = state.mode("").filter(|mode| *mode == Mode::ReadonlyOverride).or(state.mode(scope));
        own.or(is_outermost(scope).then_some(Mode::Readwrite))
    }

    /// Sets a scope's mode, or with `None` removes it. Entering `IMPORT` needs a scope without live subjects, and
    /// removes the soft-deleted ones, unless it is forced.
    pub(super) fn decide_mode(
        &self,
        scope: &str,
        mode: Option<Mode>,
        force: bool,
    ) -> Result<Change<()>, RegistryError> {
        subject::check_scope(scope)?;
        if !self.config.mode_mutability {
            return Err(RegistryError::not_permitted("Mode changes are not allowed"));
        }
        let is_new = mode.is_some() && self.store.state().mode(scope).is_none();
        self.check_room_for(0, if is_new { ENTRY_BYTES + scope.len() } else { 0 })?;
        let enters_import = mode == Some(Mode::Import) && self.effective_mode(scope) != Mode::Import;
        let mut records = if enters_import && !force { self.clear_for_import(scope)? } else { Vec::new() };
        records.push(RegistryRecord::Mode { scope: scope.to_owned(), mode });
        Ok(Change { records, result: () })
    }

    /// Returns the mode that is removed.
    pub(super) fn decide_mode_deletion(&self, scope: &str) -> Result<Change<Mode>, RegistryError> {
        let old = self.own_mode(scope).ok_or_else(|| RegistryError::subject_not_found(scope))?;
        Ok(Change { records: self.decide_mode(scope, None, false)?.records, result: old })
    }

    pub(super) fn check_writable(&self, scope: &str) -> Result<(), RegistryError> {
        match self.effective_mode(scope) {
            Mode::Readwrite | Mode::Import => Ok(()),
            Mode::Readonly | Mode::ReadonlyOverride => {
                let subject = if scope.is_empty() { "null" } else { scope };
                Err(RegistryError::not_permitted(format!("Subject {subject} is in read-only mode")))
            }
        }
    }

    fn clear_for_import(&self, scope: &str) -> Result<Vec<RegistryRecord>, RegistryError> {
        let state = self.store.state();
        if !state.subjects_in(scope, Deleted::Hidden).is_empty() {
            return Err(RegistryError::not_permitted("Cannot import since found existing subjects"));
        }
        let mut records = Vec::new();
        for subject in state.subjects_in(scope, Deleted::Included) {
            state.versions(&subject, Deleted::Included).try_for_each(|version| check_unreferenced(&state, &version))?;
            records.extend(version_tombstones(&state, &subject));
        }
        records.push(RegistryRecord::ClearSubject { scope: scope.to_owned() });
        Ok(records)
    }
}

/// Returns the scopes whose settings apply in `scope`, the nearest first.
fn enclosing_scopes(scope: &str) -> [String; 3] {
    [scope.to_owned(), subject::qualify(subject::context_of(scope), ""), GLOBAL_SCOPE.to_owned()]
}

fn is_outermost(scope: &str) -> bool {
    scope.is_empty() || scope == GLOBAL_SCOPE
}
