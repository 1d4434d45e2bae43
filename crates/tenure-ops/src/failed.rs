//! Keeps a named job that has failed in the listings, until it is started again or stopped.

use std::collections::BTreeMap;

use tenure_proto::record::{Header, Scope, State};
use tenure_proto::{Result, Text, Workspace};
use tenure_store::{Among, Record, Store};

/// The failed jobs of one workspace or of all, each the last to have had its name.
pub fn failed(workspace: Option<&Workspace>) -> Result<Vec<Record>> {
    let (stores, among) = (Store::for_reading()?, workspace.map_or(Among::All, Among::workspace));
    let mut failed: Vec<Record> = stores.iter().flat_map(|store| store.failed_among(among)).collect();
    failed.retain(|record| record.state() == State::Ended && workspace.is_none_or(|it| record.header.workspace == *it));
    if failed.is_empty() {
        return Ok(failed);
    }
    let workspaces: Vec<Workspace> = failed.iter().map(|record| record.header.workspace.clone()).collect();
    let mut last_runs = BTreeMap::<(Workspace, Option<Text>), u64>::new();
    for store in &stores {
        let named = store.ids_among(Among::Workspaces(&workspaces))?.into_iter().filter(|job| job.may_be_named());
        // A start that is yet to be admitted has replaced nothing.
        let runs = named.filter_map(|job| store.get(&job)?.ok()).filter(Record::has_begun);
        for Record { header, .. } in runs {
            let last = last_runs.entry((header.workspace, header.name)).or_default();
            *last = header.created_ms.max(*last);
        }
    }
    let is_replaced = |Record { header, .. }: &mut Record| {
        last_runs.get(&(header.workspace.clone(), header.name.clone())).is_some_and(|&last| last > header.created_ms)
    };
    // So that the next listing need not find that out again.
    failed.extract_if(.., is_replaced).for_each(|record| record.dismiss());
    Ok(failed)
}

/// Takes the failed jobs that a stop covers out of sight.
pub(crate) fn dismiss(stores: &[Store], scope: &Scope, is_chosen: impl Fn(&Header) -> bool) {
    let among = if let Scope::Workspace(workspace) = scope { Among::workspace(workspace) } else { Among::All };
    let failed = stores.iter().flat_map(|store| store.failed_among(among));
    failed
        .filter(|record| scope.covers(&record.header) && is_chosen(&record.header))
        .for_each(|record| record.dismiss());
}
