//! The keeper's pipes to its front and its guard.

use tenure_os::{Poll, Ready};

use crate::link::{Line, Uplink};
use crate::machine::Update;
use crate::messages::{Command, Message, Shared};

/// The links that are still open. `init` has none, and nor has a front that has taken over.
#[derive(Default)]
pub struct Uplinks {
    pub front: Option<Uplink>,
    /// A guard that is a process of its own.
    pub guard: Option<Uplink>,
    front_is_guard: bool,
}

impl Uplinks {
    pub fn to_guarding_front(front: Uplink) -> Self {
        Self { front: Some(front), guard: None, front_is_guard: true }
    }

    /// A guard that has taken over has no guard.
    pub fn to(front: Uplink, guard: Option<Uplink>) -> Self {
        Self { front: Some(front), guard, front_is_guard: false }
    }

    /// The link to whoever would take over.
    pub fn standby(&mut self) -> Option<&mut Uplink> {
        if self.front_is_guard { self.front.as_mut() } else { self.guard.as_mut() }
    }

    pub fn replicate(&mut self, update: &Update) {
        if let Some(standby) = self.standby() {
            standby.send(&Line::Update(serde_json::value::to_raw_value(update).expect("an update always serialises")));
        }
    }

    /// Has the guard close its copy now, since somebody is waiting for that.
    pub fn close(&mut self, shared: Shared) {
        if let Some(standby) = self.standby() {
            standby.send(&Line::Close(shared));
            standby.continue_reader();
        }
    }

    pub fn tell(&mut self, message: Message) {
        let Some(front) = &mut self.front else { return };
        let line = Line::Front(message.clone());
        match message {
            // The front needs it only when it gets a signal.
            Message::Leader(_) => front.send(&line),
            Message::Suspended(_) => {
                front.send(&line);
                front.wake_reader();
            }
            Message::Return(ending) => {
                front.send_last(&line);
                // A keeper that does not stay wakes the front by exiting.
                if ending.stays {
                    front.continue_reader();
                }
            }
            _ => {
                front.send(&line);
                front.continue_reader();
            }
        }
    }

    pub fn watch(&mut self, poll: &mut Poll) {
        self.front.iter_mut().chain(&mut self.guard).for_each(|link| link.watch(poll));
    }

    pub fn take_commands(&mut self, ready: &Ready) -> Vec<Command> {
        self.front.iter_mut().chain(&mut self.guard).flat_map(|link| link.commands.take_if_ready(ready)).collect()
    }
}

/// Drops a link whose other side has gone, and says whether it did.
pub fn take_closed(link: &mut Option<Uplink>) -> bool {
    link.take_if(|link| link.commands.is_closed()).is_some()
}
