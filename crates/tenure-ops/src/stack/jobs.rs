//! A stack's jobs, as the records show them.

use std::collections::{BTreeMap, BTreeSet};

use tenure_proto::record::{Header, Scope, State};
use tenure_proto::stack::Membership;
use tenure_proto::{Result, Text, Workspace};
use tenure_store::{Among, Damage, Record, Store};

use super::location::Location;
use crate::registry::Registry;

pub struct Jobs {
    location: Location,
    pub registry: Registry,
}

pub fn name_of(record: &Record) -> String {
    record.header.name.as_ref().map(super::lossy).unwrap_or_default()
}

impl Location {
    /// `None` if the job is not this stack's.
    pub fn membership<'h>(&self, header: &'h Header) -> Option<&'h Membership> {
        header.stack.as_deref().filter(|stack| stack.file == self.file)
    }

    /// Takes out of `ls` the stack's failed jobs of which `is_over` holds.
    pub(super) fn dismiss_failed(&self, is_over: impl Fn(&Record) -> bool) {
        let failed = crate::failed(Some(&self.workspace)).unwrap_or_default();
        let own = failed.iter().filter(|record| self.membership(&record.header).is_some());
        own.filter(|record| is_over(record)).for_each(Record::dismiss);
    }
}

impl Jobs {
    pub fn read(location: &Location) -> Result<Self> {
        // `git init` gives a file another workspace, and its jobs keep the old one. That too is at or above the file.
        let workspaces: Vec<_> = location.directory().ancestors().map(|top| Workspace::at(top.to_owned())).collect();
        let registry = Registry::of(Store::for_reading()?, Among::Workspaces(&workspaces))?;
        Ok(Self { location: location.clone(), registry })
    }

    /// Those that may have members: the live ones, and those that crashed. Oldest first.
    pub fn own(&self) -> impl Iterator<Item = &Record> {
        let is_over = |record: &Record| matches!(record.state(), State::Ended | State::Draining);
        let is_own = |record: &Record| self.location.membership(&record.header).is_some();
        self.registry.records.iter().filter(move |record| is_own(record) && !is_over(record))
    }

    pub fn named(&self, name: &str) -> impl Iterator<Item = &Record> {
        self.own().filter(move |record| is_named(record, name))
    }

    /// A live job of the workspace that has this name, and is not the stack's.
    pub fn stranger(&self, name: &str) -> Option<&Record> {
        self.registry.records.iter().find(|record| {
            let is_here = record.header.workspace == self.location.workspace;
            is_here && is_named(record, name) && record.is_live() && self.location.membership(&record.header).is_none()
        })
    }

    /// The files of the workspace's other stacks that have a live job.
    pub fn other_stacks(&self) -> BTreeSet<&Text> {
        let is_here = |record: &&Record| record.header.workspace == self.location.workspace && record.is_live();
        let stacks = self.registry.records.iter().filter(is_here).filter_map(|record| record.header.stack.as_deref());
        stacks.map(|stack| &stack.file).filter(|file| **file != self.location.file).collect()
    }

    /// Those of the stack that the caller is inside.
    pub fn enclosing(&self) -> Vec<&Record> {
        let mut enclosing = self.registry.enclosing();
        enclosing.retain(|outer| self.own().any(|own| own.job() == outer.job()));
        enclosing
    }

    /// The damaged records of jobs that may be alive, and may be the stack's.
    pub fn doubtful(&self) -> Vec<Damage> {
        let scope = Scope::Workspace(self.location.workspace.clone());
        let may_be_own = |damage: &&Damage| match (&damage.header, &damage.job) {
            (Some(header), _) => self.location.membership(header).is_some(),
            (None, job) => job.as_ref().is_none_or(|job| job.may_be_named()),
        };
        crate::stop::unreadable(&self.registry, &scope).filter(may_be_own).cloned().collect()
    }

    /// As the newest job was told them.
    pub fn ports(&self) -> BTreeMap<String, u16> {
        self.own().last().and_then(|record| Some(record.header.stack.as_ref()?.ports.clone())).unwrap_or_default()
    }
}

fn is_named(record: &Record, name: &str) -> bool {
    record.header.name.as_ref().is_some_and(|own| own.as_bytes() == name.as_bytes())
}
