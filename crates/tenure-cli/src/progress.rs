//! The line that a slow stop shows on a terminal.

use console::Term;
use tenure_ops::{self as ops, Record};
use tenure_os::now;
use tenure_proto::Moment;

use crate::show;

pub struct Waiting {
    terminal: Term,
    began: Moment,
    is_shown: bool,
}

impl Waiting {
    pub fn new() -> Self {
        Self { terminal: Term::stderr(), began: now(), is_shown: false }
    }

    pub fn show(&mut self, records: &[Record]) {
        if !self.terminal.is_term() || std::env::var_os("TERM").is_some_and(|kind| kind == "dumb") {
            return;
        }
        let jobs = ops::describe(&records[..records.len().min(8)]).unwrap_or_default();
        let each = jobs.iter().map(|job| {
            let members: Vec<String> =
                job.processes.iter().map(|member| format!("{} ({})", member.name, member.pid)).collect();
            let what = if job.report.is_some() { "its --on-end hook".to_owned() } else { members.join(", ") };
            format!("{}: {what}", show::label(job.name.as_ref(), &job.job))
        });
        let seconds = self.began.until(now()).as_secs_f32();
        let line = format!(
            "{seconds:.1}s, waiting for {}  {}",
            show::count(records.len(), "job"),
            each.collect::<Vec<_>>().join("; ")
        );
        let width = usize::from(self.terminal.size().1).saturating_sub(1);
        let _ = self
            .terminal
            .clear_line()
            .and_then(|()| self.terminal.write_str(&console::truncate_str(&line, width, "…")));
        self.is_shown = true;
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        if self.is_shown {
            let _ = self.terminal.clear_line();
        }
    }
}
