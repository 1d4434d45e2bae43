//! Connecting to a port on which one of a workspace's jobs listens.

use std::net::{IpAddr, TcpStream};
use std::time::Duration;

use tenure_keeper::lineage;
use tenure_os::procfs::{Family, Stat};
use tenure_proto::{Context, Result, Workspace};
use tenure_service::net::{self, Doubt, Verdict};
use tenure_store::Record;

use super::list::keeper_of;
use super::registry::Registry;

/// Connects, if a member of one of the workspace's jobs listens there. No `host` means `localhost`.
pub fn dial(workspace: &Workspace, host: Option<IpAddr>, port: u16, timeout: Duration) -> Result<TcpStream, Verdict> {
    let mut unreadable = None;
    let candidates = || members(workspace).map_err(|error| unreadable = Some(error.message)).unwrap_or_default();
    let dialled = net::dial(host, port, timeout, candidates);
    dialled.map_err(|verdict| unreadable.map_or(verdict, |why| Verdict::Unknown(Doubt::Unreadable(why))))
}

fn members(workspace: &Workspace) -> Result<Vec<Stat>> {
    let (registry, family) = (Registry::of_workspace(workspace)?, Family::new().system("cannot read /proc")?);
    let of_job = |job: &Record| Some(lineage::members(&keeper_of(job, &registry.here)?, job, &family));
    let jobs = registry.records.iter().filter(|job| job.header.workspace == *workspace);
    Ok(jobs.filter_map(of_job).flatten().collect())
}
