use tenure::{Code, Health, Outcome, Presence, Query, Signal, Token};

use crate::services::server;
use crate::support::*;

crate::tests!(a_process_is_found_probed_and_stopped_by_its_token, a_query_without_a_condition_is_refused);

fn a_process_is_found_probed_and_stopped_by_its_token() {
    let (mut job, bystander) = (server().start().unwrap(), sh("exec sleep 120").start().unwrap());
    let (query, check) = (Query::new().port(job.port().unwrap()), format!("port:{}", job.port().unwrap()));
    let found = tenure::find(query.clone()).unwrap();
    let [process] = &found.processes[..] else { panic!("{found:?}") };
    assert_eq!((found.result, Some(process.pid), process.job.as_deref()), (Presence::Found, job.pid(), Some(job.id())));

    let token: Token = process.token.to_string().parse().unwrap();
    assert_eq!(tenure::probe(&token, &*check).unwrap().result, Health::Healthy);
    assert_eq!(job.probe(&*check).unwrap().result, Health::Healthy);
    assert_eq!(job.probe("cmd:exit 1").unwrap().result, Health::Unhealthy);
    let wrong = bystander.probe(&*check).unwrap();
    assert_eq!((wrong.result, wrong.holder), (Health::WrongOwner, job.pid()));

    let stopped = tenure::stop_process(&token, AGES).unwrap();
    assert_eq!((stopped.outcome, stopped.signal), (Outcome::Empty, Some(Signal::TERM)));
    assert!(!job.wait().unwrap().success() && is_alive(bystander.pid().unwrap()));
    assert_eq!(crate::asynchronous::run(tenure::tokio::probe(&token, &*check)).unwrap().result, Health::Gone);
    assert_eq!(tenure::find(query).unwrap().result, Presence::Absent);
}

fn a_query_without_a_condition_is_refused() {
    assert_eq!(tenure::find(Query::new()).unwrap_err().code(), Code::Usage);
    assert_eq!("41".parse::<Token>().unwrap_err().code(), Code::Usage);
}
