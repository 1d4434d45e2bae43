//! Where the kernel holds a job together, there is no tracker.

use tenure_proto::{Identity, Mark, Pid};

use crate::{Poll, Ready};

pub fn has_unique_ids() -> bool {
    false
}

pub enum Tracker {}

impl Tracker {
    pub fn new(_: Option<Mark>, _: &[Identity]) -> Option<Self> {
        None
    }

    pub fn watch(&self, _: &mut Poll) {
        match *self {}
    }

    pub fn advance(&mut self, _: &Ready) -> bool {
        match *self {}
    }

    pub fn rescan(&mut self) {
        match *self {}
    }

    pub fn is_empty(&mut self) -> bool {
        match *self {}
    }

    pub fn roots(&self) -> Vec<Identity> {
        match *self {}
    }

    pub fn members(&self) -> Vec<Identity> {
        match *self {}
    }

    pub fn children(&self, _: Pid) -> Vec<Pid> {
        match *self {}
    }

    pub fn identity(&self, _: Pid) -> Option<Identity> {
        match *self {}
    }
}
