//! Laying the screen out as lines. Untrusted text is shown only through `Text`'s `Display` or `Log`, which make it
//! safe.

use std::path::Path;

use console::Alignment::{self, Left, Right};
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};
use tenure_ops::Record;
use tenure_os::now;
use tenure_proto::record::State;
use tenure_proto::{Text, Workspace};

use super::actions::{Action, News};
use super::board::{Board, Question};
use super::trees::{self, Process, Tree, Usage};
use crate::{listing, show};

/// JOB, NAME, STATE, OWNER, PID or PROCS, AGE, CPU, MEM and PORTS.
type Cells = [Span<'static>; 9];

const OWNER: usize = 3;
const PORTS: usize = 8;
const ALIGNMENTS: [Alignment; 9] = [Left, Left, Left, Left, Right, Right, Right, Right, Left];
/// The least keeps columns from moving as their numbers change.
const WIDTHS: [(usize, usize); 9] = [(8, 32), (4, 20), (7, 14), (5, 22), (5, 10), (4, 6), (4, 7), (4, 7), (5, 17)];
/// The narrowest screen that has the column.
const NEEDS: [usize; 9] = [0, 0, 0, 72, 90, 76, 48, 56, 64];

enum Row {
    Workspace { name: String, totals: String },
    Cells { cells: Box<Cells>, command: Vec<Span<'static>>, is_selected: bool },
}

fn fit(text: &str, width: usize, alignment: Alignment) -> String {
    let fits = console::measure_text_width(text) <= width;
    console::pad_str(text, width, alignment, (!fits).then_some("…")).into_owned()
}

fn place(workspace: &Workspace) -> String {
    let home = std::env::home_dir().filter(|home| home.parent().is_some());
    match workspace.directory().zip(home).and_then(|(directory, home)| directory.strip_prefix(home).ok()) {
        Some(below) => Text::from(Path::new("~").join(below)).to_string(),
        None => workspace.to_string(),
    }
}

/// A long name must not push the id off the screen.
fn label(record: &Record) -> String {
    let name = record.header.name.as_ref().map(|name| Text::from(fit(&name.to_string(), 20, Left).trim_end()));
    show::label(name.as_ref(), record.job())
}

fn usage_cells(usage: &Usage) -> [Span<'static>; 3] {
    let cpu = match usage.cpu {
        None => Span::default(),
        Some(percent @ 80.0..) => format!("{percent:.0}%").yellow(),
        Some(percent @ 0.5..) => format!("{percent:.0}%").into(),
        Some(_) => "0%".dim(),
    };
    let ports: Vec<String> = usage.ports.iter().take(10).map(u16::to_string).collect();
    [cpu, show::size(usage.rss_bytes).into(), ports.join(",").cyan()]
}

/// Whole seconds, since that is how often the screen changes.
fn age(millis: u64) -> Span<'static> {
    if millis < 10_000 { format!("{}s", millis / 1000) } else { show::duration(millis) }.into()
}

fn job_row(record: &Record, tree: Option<&Tree>, shows_trees: bool, is_selected: bool) -> Row {
    let (header, status) = (&record.header, &record.status);
    let state = tree.map_or(record.state(), |tree| tree.state);
    let word = if status.generation > 1 { format!("{state} #{}", status.generation) } else { state.to_string() };
    let lost = tree.and_then(|tree| tree.lost_listener.as_deref());
    let word = match state {
        _ if lost.is_some() => show::NOT_LISTENING.red(),
        State::Running | State::Kept => word.green(),
        State::Crashed => word.red(),
        State::Ended if show::has_failed(status.report.as_ref()) => show::FAILED.red(),
        State::Ended => word.dim(),
        _ => word.yellow(),
    };
    let tree = tree.filter(|tree| tree.count > 0);
    let [cpu, memory, mut ports] = tree.map(|tree| usage_cells(&tree.total)).unwrap_or_default();
    // Its own port, until a member is seen to listen.
    if let Some(port) = header.port.filter(|_| ports.content.is_empty()) {
        ports = format!("({port})").dim();
    }
    let pid = match tree {
        Some(tree) if !shows_trees => tree.count.to_string(),
        Some(Tree { count: 1, processes, .. }) => processes[0].pid.to_string(),
        _ => String::new(),
    };
    let owner = listing::owner(&header.labels, header.agent.as_deref());
    let argv = listing::meant(header.agent.as_deref()).map_or(&header.argv[..], std::slice::from_ref);
    let name = header.name.as_ref().map(Text::to_string).unwrap_or_default();
    let lived = status.report.as_ref().map(|report| report.usage.wall_ms);
    let age = age(lived.unwrap_or_else(|| tenure_os::wall_ms().saturating_sub(header.created_ms)));
    let cells =
        Box::new([header.job.to_string().into(), name.bold(), word, owner.into(), pid.into(), age, cpu, memory, ports]);
    let ended = status.report.iter().map(|report| format!("({}; {}) ", show::cause(report), report.exit()).dim());
    let lost = lost.map(|listener| format!("({} has gone) ", Text::from(listener)).red());
    Row::Cells {
        cells,
        command: ended.chain(lost).chain([trees::command(argv, &"?".into()).into()]).collect(),
        is_selected,
    }
}

fn tree_rows(tree: &Tree) -> Vec<Row> {
    let since = tree.described_at.until(now()).as_millis() as u64;
    let row = |process: &Process| {
        let ([job, name, state, owner], [cpu, memory, ports]) = (Default::default(), usage_cells(&process.usage));
        let cells =
            [job, name, state, owner, process.pid.to_string().into(), age(process.age_ms + since), cpu, memory, ports];
        let command = vec![format!("  {}", process.branch).dim(), process.command.clone().into()];
        Row::Cells { cells: Box::new(cells), command, is_selected: false }
    };
    let more = (tree.count > tree.processes.len()).then(|| Row::Cells {
        cells: Box::default(),
        command: vec![format!("  and {} more", tree.count - tree.processes.len()).dim()],
        is_selected: false,
    });
    tree.processes.iter().map(row).chain(more).take(tree.rows()).collect()
}

/// Only the number of jobs, for a workspace that is too large to read whole.
fn workspace_row(board: &Board, index: usize) -> Row {
    let (jobs, watched) = (board.workspace_of(index), board.watched());
    let records = &board.jobs.records[jobs.clone()];
    let trees: Option<Vec<&Tree>> = records.iter().map(|record| board.trees.get(record.job())).collect();
    let totals = match trees.filter(|_| watched.start <= jobs.start && jobs.end <= watched.end) {
        Some(trees) => {
            let processes = trees.iter().map(|tree| tree.count).sum();
            let totals = listing::totals(jobs.len(), processes, trees.iter().map(|tree| tree.total.rss_bytes).sum());
            let cpu = trees.iter().filter_map(|tree| tree.total.cpu).reduce(|one, other| one + other);
            totals + &cpu.map(|percent| format!(", {:.0}% CPU", percent.abs())).unwrap_or_default()
        }
        None => show::count(jobs.len(), "job"),
    };
    Row::Workspace { name: place(&records[0].header.workspace), totals }
}

fn rows(board: &Board) -> Vec<Row> {
    let mut rows = Vec::new();
    for index in board.in_sight.clone() {
        let record = &board.jobs.records[index];
        let tree = board.trees.get(record.job());
        if board.has_heading(index, board.in_sight.start) {
            rows.push(workspace_row(board, index));
        }
        rows.push(job_row(record, tree, board.shows_trees, board.selected.as_ref() == Some(record.job())));
        rows.extend(tree.filter(|_| board.shows_trees).map(tree_rows).unwrap_or_default());
    }
    rows.truncate(board.heights.list);
    rows
}

/// The headings, and then the rows.
fn table(rows: Vec<Row>, shows_trees: bool, columns: usize) -> Vec<Line<'static>> {
    let widths: [usize; 9] = std::array::from_fn(|column| {
        let width = |row: &Row| if let Row::Cells { cells, .. } = row { cells[column].width() } else { 0 };
        rows.iter().map(width).max().unwrap_or_default().clamp(WIDTHS[column].0, WIDTHS[column].1)
    });
    let has_owners = rows.iter().any(|row| matches!(row, Row::Cells { cells, .. } if cells[OWNER].width() > 0));
    // The owner takes its room from the other columns, but never from the ports.
    let left =
        if has_owners && columns >= NEEDS[OWNER] { (columns - widths[OWNER]).max(NEEDS[PORTS]) } else { columns };
    let is_shown = |column: usize| match column {
        OWNER => has_owners && columns >= NEEDS[OWNER],
        _ => left >= NEEDS[column],
    };
    let processes = if shows_trees { "PID" } else { "PROCS" };
    let mut words = ["JOB NAME STATE OWNER", processes, "AGE CPU MEM PORTS"].into_iter().flat_map(|it| it.split(' '));
    let cells = Box::new(std::array::from_fn(|_| words.next().unwrap_or_default().dim()));
    let headings = Row::Cells { cells, command: vec!["COMMAND".dim()], is_selected: false };
    let line = |row| match row {
        Row::Workspace { name, totals } => Line::from(vec![name.bold().blue(), format!("  {totals}").dim()]),
        Row::Cells { cells, command, is_selected } => {
            let cell = |(column, cell): (usize, Span<'static>)| {
                let padded = || fit(&cell.content, widths[column], ALIGNMENTS[column]) + "  ";
                is_shown(column).then(|| Span::styled(padded(), cell.style))
            };
            let spans = [Span::from(if is_selected { "> " } else { "  " })].into_iter();
            let spans = spans.chain(cells.into_iter().enumerate().filter_map(cell)).chain(command);
            // Reversed colours would be a patchwork.
            if is_selected { spans.map(|span| span.content).collect::<Line>().reversed() } else { spans.collect() }
        }
    };
    [headings].into_iter().chain(rows).map(line).collect()
}

fn title(board: &Board) -> Line<'static> {
    let records = &board.jobs.records;
    let workspaces = records.chunk_by(|one, other| one.header.workspace == other.header.workspace).count();
    let within = board.jobs.workspace.as_ref().map_or_else(|| show::count(workspaces, "workspace"), place);
    let mut line =
        Line::from(vec!["tenure".bold(), format!("  {} in {within}", show::count(records.len(), "job")).into()]);
    let ended = records.iter().filter(|record| record.state() == State::Ended);
    let (failed, others): (Vec<_>, Vec<_>) = ended.partition(|record| show::has_failed(record.status.report.as_ref()));
    line.extend((!failed.is_empty()).then(|| format!(", {} failed", failed.len()).red()));
    line.extend((!others.is_empty()).then(|| format!(", {} ended", others.len()).into()));
    if board.in_sight.len() < board.jobs.records.len() {
        line.push_span(format!("  showing {} to {}", board.in_sight.start + 1, board.in_sight.end).dim());
    }
    line.extend(board.jobs.warning.iter().map(|warning| format!("  {warning}").red()));
    line
}

fn log(board: &Board, columns: usize) -> Vec<Line<'static>> {
    let Some((record, log)) = board.record().zip(board.log.as_ref()) else { return Vec::new() };
    let title = Line::from(vec!["── ".dim(), label(record).bold(), format!(" {}", "─".repeat(columns)).dim()]);
    if log.lines.is_empty() {
        let why = show::why_no_log(record).map_or_else(|| "No output yet.".to_owned(), |why| format!("No log: {why}."));
        return vec![title, why.dim().into()];
    }
    let last = &log.lines[log.lines.len().saturating_sub(board.heights.log.saturating_sub(1))..];
    [title].into_iter().chain(last.iter().cloned().map(Line::from)).collect()
}

fn footer(board: &Board) -> Line<'static> {
    match (&board.question, &board.news) {
        (Some(Question { action, record, .. }), _) => {
            let verb = if *action == Action::Stop { "Stop" } else { "Restart" };
            let warning = if board.jobs.enclosing.contains(record.job()) { " This top runs inside it." } else { "" };
            let question = format!("{verb} {}?{warning} y/n", label(record)).bold().yellow();
            Line::from(vec![question, format!("  in {}", place(&record.header.workspace)).dim()])
        }
        (None, Some((News::Good(news), _))) => news.clone().into(),
        (None, Some((News::Bad(news), _))) => news.clone().red().into(),
        (None, None) => {
            let help = "q quit,↑↓ select,s stop,r restart,t processes,l log,? help"
                .split(',')
                .filter_map(|it| it.split_once(' '));
            help.flat_map(|(key, does)| [key.bold(), format!(" {does}   ").dim()]).collect()
        }
    }
}

const HELP: &str = "\
↑ ↓, k j    Select a job
PgUp PgDn   Move by a page
Home End    Go to the first or last job; also g and G
s           Stop the job; y confirms
r           Restart the job; y confirms
t           Show or hide each job's processes
l           Make the log larger or smaller
q, Ctrl-C   Quit; the jobs keep running";

fn help(screen_rows: u16) -> Vec<Line<'static>> {
    let mut lines: Vec<Line> = HELP.lines().map(Line::from).collect();
    lines.resize(usize::from(screen_rows).saturating_sub(1), Line::default());
    lines.push("Press any key to go back.".dim().into());
    lines
}

/// One for each row of the screen.
pub fn lines(board: &Board, columns: u16, screen_rows: u16) -> Vec<Line<'static>> {
    if board.shows_help {
        return help(screen_rows);
    }
    let (heights, columns) = (board.heights, usize::from(columns));
    let mut lines = table(rows(board), board.shows_trees, columns);
    lines.insert(0, title(board));
    if board.jobs.records.is_empty() {
        lines.push("  No jobs. `tenure start -- COMMAND` starts one.".dim().into());
    }
    lines.drain(..2 - heights.head);
    lines.resize(heights.head + heights.list, Line::default());
    lines.extend(log(board, columns));
    lines.resize(usize::from(screen_rows).saturating_sub(1), Line::default());
    lines.push(footer(board));
    lines
}
