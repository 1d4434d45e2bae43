//! Chooses the moment at which the simulation kills the keeper.

/// A state, and what the keeper is about to do in it.
pub type Label = (&'static str, &'static str);

/// Kills the keeper at one of the moments at which it is about to do something.
#[derive(Default)]
pub struct Fuse {
    pub moments: Vec<Label>,
    pub burns_at: Option<usize>,
    pub has_blown: bool,
    /// There is no guard to take over.
    pub is_disarmed: bool,
}

impl Fuse {
    /// Whether the next event dies with the keeper.
    pub fn is_next(&self) -> bool {
        !self.is_disarmed && self.burns_at == Some(self.moments.len())
    }

    /// Whether the keeper lives to do it.
    pub fn pass(&mut self, label: Label) -> bool {
        if !self.has_blown && !self.is_disarmed {
            self.has_blown = self.burns_at == Some(self.moments.len());
            self.moments.push(label);
        }
        !self.has_blown
    }
}
