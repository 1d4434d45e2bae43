//! Formatting results for people. Untrusted text, such as a process's name, is printed only through `Text`'s `Display`,
//! which escapes it.

use std::collections::BTreeMap;
use std::io::Write;

use console::style;
use tenure_ops::Record;
use tenure_proto::answer::{Member, Stopped, Swept};
use tenure_proto::{JobId, Pid, Reason, Report, Text};

/// Said of a job that was ready, and whose listener has gone.
pub const NOT_LISTENING: &str = "not listening";

/// Said of a named job that has ended badly.
pub const FAILED: &str = "failed";

/// Aligns rows, and cuts each to the terminal's width. The last column is the one that can be long.
pub fn table(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut aligned = tabwriter::TabWriter::new(Vec::new()).ansi(true).minwidth(0);
    for row in rows {
        let _ = writeln!(aligned, "{}", row.join("\t"));
    }
    let text = String::from_utf8(aligned.into_inner().unwrap_or_default()).unwrap_or_default();
    match tenure_os::terminal::size(std::io::stdout()) {
        Some((width, _)) => {
            text.lines().map(|line| console::truncate_str(line.trim_end(), width.into(), "…") + "\n").collect()
        }
        None => text,
    }
}

pub fn heading(words: &str) -> Vec<String> {
    words.split(' ').map(|word| style(word).dim().to_string()).collect()
}

pub fn count(number: usize, noun: &str) -> String {
    let ending = if noun.ends_with('s') { "es" } else { "s" };
    format!("{number} {noun}{}", if number == 1 { "" } else { ending })
}

pub fn label(name: Option<&Text>, job: &JobId) -> String {
    name.map_or_else(|| job.to_string(), |name| format!("{name} ({job})"))
}

pub fn command(argv: &[Text], name: &Text) -> String {
    if argv.iter().all(Text::is_empty) {
        return format!("[{name}]");
    }
    argv.iter().map(Text::to_string).collect::<Vec<_>>().join(" ").trim_end().to_owned()
}

pub fn duration(millis: u64) -> String {
    match millis / 1000 {
        0..10 => format!("{:.1}s", millis as f64 / 1000.0),
        seconds @ 10..120 => format!("{seconds}s"),
        seconds @ 120..7200 => format!("{}m", seconds / 60),
        seconds @ 7200..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

pub fn size(bytes: u64) -> String {
    match bytes >> 20 {
        0 => format!("{}K", bytes >> 10),
        megabytes @ 1..1024 => format!("{megabytes}M"),
        megabytes => format!("{:.1}G", megabytes as f64 / 1024.0),
    }
}

/// The lines that hang each member from its parent.
pub fn branches(members: &[Member]) -> Vec<String> {
    let last_child: BTreeMap<Pid, Pid> = members.iter().map(|member| (member.ppid, member.pid)).collect();
    let mut indents = BTreeMap::<Pid, String>::new();
    let branch = |member: &Member| {
        let (branch, indent) = match indents.get(&member.ppid) {
            None => Default::default(),
            // A chain a thousand deep would otherwise make a megabyte of spaces.
            Some(indent) if indent.len() > 120 => (format!("{indent}└─ "), indent.clone()),
            Some(indent) if last_child[&member.ppid] == member.pid => (format!("{indent}└─ "), format!("{indent}   ")),
            Some(indent) => (format!("{indent}├─ "), format!("{indent}│  ")),
        };
        indents.insert(member.pid, indent);
        branch
    };
    members.iter().map(branch).collect()
}

/// With the answer of a check that was the cause.
pub fn cause(report: &Report) -> String {
    let answer = report.last_check.as_deref().map(|answer| format!(", {}", Text::from(answer))).unwrap_or_default();
    format!("{}{answer}", report.cause)
}

pub fn has_failed(report: Option<&Report>) -> bool {
    report.is_some_and(|report| report.name.is_some() && report.has_failed())
}

/// For a job whose log is empty. `None` if all that it writes is logged.
pub fn why_no_log(record: &Record) -> Option<String> {
    match &record.header.agent {
        _ if record.can("restart") => None,
        Some(agent) => Some(format!("its output goes to {}", Text::from(agent.name.as_str()))),
        None => Some("`tenure run` writes to its caller, and `tenure start` keeps a log".to_owned()),
    }
}

pub fn few(total: usize, each: impl Iterator<Item = String>) -> String {
    let shown: Vec<String> = each.take(6).collect();
    let rest = total - shown.len();
    shown.join(", ") + &if rest > 0 { format!(" and {rest} more") } else { String::new() }
}

/// What became of one job, in a line.
pub fn report(report: &Report) -> String {
    let mut parts = vec![match (report.outcome, report.reason) {
        (_, Some(Reason::Tracked)) => format!("{}, as far as it was tracked", style("ended").green()),
        _ if report.is_clean() => style("ended").green().to_string(),
        (_, Some(Reason::Recovered)) => {
            format!("{}: it had crashed, and all that was found of it has ended", style("recovered").yellow())
        }
        (_, Some(Reason::Unmarked)) => {
            format!(
                "{}: it crashed, and its processes cannot be identified, so nothing was signalled",
                style("unverified").red()
            )
        }
        (outcome, Some(reason)) => format!("{} ({reason})", style(outcome).red()),
        (outcome, None) => style(outcome).red().to_string(),
    }];
    parts.extend(report.limit.map(|limit| format!("it reached its --max-{limit}")));
    parts.extend(report.last_check.is_some().then(|| format!("it was {}", cause(report))));
    parts.extend(report.leader.map(|leader| {
        let successor = report.successors.iter().find(|successor| successor.pid == leader.pid);
        let who = match successor {
            Some(successor) => format!("{} ({}), which took over from its command,", successor.name, leader.pid),
            None => format!("its command ({})", leader.pid),
        };
        format!("{who} ended with {}", leader.exit)
    }));
    if report.ended_total > 0 {
        let each = report.ended.iter().map(|ended| format!("{} ({}, {})", ended.name, ended.pid, ended.signal));
        parts.push(format!("also ended {}", few(report.ended_total, each)));
    }
    // A spared job stands for the processes of tenure's that hold it.
    let is_holder = |name| !report.spared_jobs.is_empty() && tenure_keeper::role::is_tenure(name);
    let processes = report.spared.iter().filter(|spared| !is_holder(&spared.name));
    let processes = processes.map(|spared| format!("{} ({})", spared.name, spared.pid));
    let spared: Vec<String> = report.spared_jobs.iter().map(|job| format!("job {job}")).chain(processes).collect();
    if !spared.is_empty() {
        parts.push(format!("spared {}", few(spared.len(), spared.into_iter())));
    }
    if !report.survivors.is_empty() {
        let each = report
            .survivors
            .iter()
            .map(|survivor| format!("{} ({}, {})", survivor.name, survivor.pid, survivor.reason));
        parts.push(format!("still there: {}", few(report.survivors.len(), each)));
    }
    format!("{}: {}\n", label(report.name.as_ref(), &report.job), parts.join("; "))
}

pub fn skipped(jobs: &[JobId]) -> String {
    let line = |job| {
        format!("{job}: {}: this command is inside it, or its record cannot be read\n", style("skipped").yellow())
    };
    jobs.iter().map(line).collect()
}

pub fn stopped(stopped: &Stopped) -> String {
    stopped.jobs.iter().map(report).collect::<String>() + &skipped(&stopped.skipped)
}

pub fn strays(swept: &Swept) -> String {
    let rows = swept.strays.iter().map(|stray| {
        let state = match (stray.outcome, stray.reason) {
            (None, _) => "running".to_owned(),
            (Some(_), None) => style("ended").green().to_string(),
            (Some(_), Some(reason)) => style(format!("survived ({reason})")).red().to_string(),
        };
        let cwd = format!("{}{}", stray.cwd, if stray.deleted { " (deleted)" } else { "" });
        let job = stray.job.as_ref().map(JobId::to_string).unwrap_or_default();
        vec![stray.pid.to_string(), state, job, cwd, command(&stray.argv, &stray.name)]
    });
    let mut text = String::new();
    if !swept.strays.is_empty() {
        text = table([heading("PID STATE JOB DIRECTORY COMMAND")].into_iter().chain(rows));
    }
    if swept.unreadable > 0 {
        text += &format!("{} of yours could not be checked\n", count(swept.unreadable, "process"));
    }
    text
}
