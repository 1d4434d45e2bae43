//! What sits above a keeper: checks, restarts and terminals.

pub mod net;
