//! The state of `top`'s screen, and how each key changes it.

use std::ops::Range;
use std::time::Duration;

use tenure_ops::Record;
use tenure_os::now;
use tenure_proto::record::State;
use tenure_proto::{JobId, Label, Moment, Result, Text};

use super::actions::{Action, Actions, News};
use super::jobs::Jobs;
use super::keys::Key;
use super::log::Log;
use super::trees::{Tree, Trees};

const CTRL_C: u8 = 3;
const CTRL_L: u8 = 12;
const CTRL_Z: u8 = 26;
/// For good news. Bad news stays until a key is pressed.
const NEWS_LASTS: Duration = Duration::from_secs(5);
/// With its title.
const SMALLEST_LOG: usize = 3;
/// How many jobs beyond each edge of the screen are read for the totals of their workspace.
const MOST_UNSEEN: usize = 50;

/// It holds the record, so the answer is for that job wherever its row has gone.
pub struct Question {
    pub action: Action,
    pub record: Record,
    /// A `y` that was typed ahead, or pasted, is no answer.
    was_shown: bool,
}

/// How many rows each part of the screen has.
#[derive(Default, Clone, Copy)]
pub struct Heights {
    pub head: usize,
    pub list: usize,
    /// With its title.
    pub log: usize,
}

#[must_use]
pub enum Wish {
    Nothing,
    Look,
    Redraw,
    Suspend,
    Quit,
}

pub struct Board {
    pub jobs: Jobs,
    pub trees: Trees,
    pub log: Option<Log>,
    pub actions: Actions,
    pub question: Option<Question>,
    pub news: Option<(News, Moment)>,
    /// A job and not a row: it stays selected, and listed, also after it has ended.
    pub selected: Option<JobId>,
    /// The places in `jobs` of those that are on the screen.
    pub in_sight: Range<usize>,
    pub heights: Heights,
    pub shows_trees: bool,
    pub shows_help: bool,
    is_log_large: bool,
}

impl Board {
    pub fn new(workspace: Option<&Text>, labels: &[Label]) -> Result<Self> {
        Ok(Self {
            jobs: Jobs::new(workspace, labels)?,
            trees: Trees::default(),
            log: None,
            actions: Actions::default(),
            question: None,
            news: None,
            selected: None,
            in_sight: 0..0,
            heights: Heights::default(),
            shows_trees: false,
            shows_help: false,
            is_log_large: false,
        })
    }

    fn position(&self) -> Option<usize> {
        self.jobs.position(self.selected.as_ref()?)
    }

    pub fn record(&self) -> Option<&Record> {
        self.jobs.records.get(self.position()?)
    }

    fn tell(&mut self, news: Option<News>) {
        if let Some(news) = news {
            self.news = Some((news, now() + NEWS_LASTS));
        }
    }

    /// Reads what may have changed.
    pub fn look(&mut self, rows: u16) {
        self.news.take_if(|(news, until)| matches!(news, News::Good(_)) && now() >= *until);
        if self.actions.is_busy() {
            self.jobs.doubt();
        }
        let news = self.actions.news();
        self.tell(news);
        self.jobs.refresh(self.selected.as_ref());
        self.arrange(rows);
        if self.trees.look(&self.jobs.records, self.watched()) {
            self.jobs.doubt();
        }
        self.log.iter_mut().for_each(Log::refresh);
    }

    /// Shares out the rows, and scrolls until the selected job is in sight.
    pub fn arrange(&mut self, rows: u16) {
        let rows = usize::from(rows).saturating_sub(1);
        let head = if rows >= 6 { 2 } else { 0 };
        let workspaces = self.jobs.records.chunk_by(|one, other| one.header.workspace == other.header.workspace);
        let needed = self.jobs.records.len() + workspaces.count();
        let log = match rows - head {
            free @ 4.. if self.is_log_large => free - 2,
            // The log gives way, if the whole list then fits.
            free @ 9.. if !self.shows_trees && needed + SMALLEST_LOG <= free => (free / 3).min(free - needed),
            free @ 9.. => free / 3,
            _ => 0,
        };
        self.heights = Heights { head, list: rows - head - log, log };

        let selected = self.position().unwrap_or(0);
        self.selected = self.jobs.records.get(selected).map(|record| record.job().clone());
        // How many jobs fit is known only once their trees are.
        for _ in 0..2 {
            self.scroll(selected);
            self.trees.meet(&self.jobs.records, self.watched());
        }
        self.scroll(selected);
        let watched = self.watched();
        let around = watched.start.saturating_sub(self.heights.list)..watched.end + self.heights.list;
        self.trees.retain(&self.jobs.records[around.start..around.end.min(self.jobs.records.len())]);
        if self.log.as_ref().map(Log::job) != self.selected.as_ref() {
            self.log = self.record().map(Log::new);
        }
    }

    /// The places in `jobs` of the workspace that has the job at `index`.
    pub fn workspace_of(&self, index: usize) -> Range<usize> {
        let (records, workspace) = (&self.jobs.records, &self.jobs.records[index].header.workspace);
        records.partition_point(|record| record.header.workspace < *workspace)
            ..records.partition_point(|record| record.header.workspace <= *workspace)
    }

    /// The jobs whose processes are read: those in sight, and the rest of their workspaces unless that is too many.
    pub fn watched(&self) -> Range<usize> {
        let Range { start, end } = self.in_sight;
        if start == end {
            return start..end;
        }
        let (first, last) = (self.workspace_of(start).start, self.workspace_of(end - 1).end);
        (if start - first <= MOST_UNSEEN { first } else { start })..(if last - end <= MOST_UNSEEN { last } else { end })
    }

    /// Whether the job at `index` has its workspace's name above it, in a list that begins at `first`.
    pub fn has_heading(&self, index: usize, first: usize) -> bool {
        let workspace = |index: usize| &self.jobs.records[index].header.workspace;
        self.heights.list > 1 && (index == first || workspace(index) != workspace(index - 1))
    }

    fn scroll(&mut self, selected: usize) {
        let (records, room) = (&self.jobs.records, self.heights.list);
        if records.is_empty() {
            return self.in_sight = 0..0;
        }
        let height = |index: usize, first: usize| {
            let tree = self.trees.get(records[index].job()).filter(|_| self.shows_trees);
            usize::from(self.has_heading(index, first)) + 1 + tree.map_or(0, Tree::rows)
        };
        // The first job of the longest list that shows `last` whole.
        let earliest = |last: usize| {
            let fits = |&first: &usize| (first..=last).map(|index| height(index, first)).sum::<usize>() <= room;
            (0..last).rev().take_while(fits).last().unwrap_or(last)
        };
        let first = self.in_sight.start.min(earliest(records.len() - 1)).clamp(earliest(selected), selected);
        let mut used = 0;
        let begins_in_sight = |&index: &usize| (used < room, used += height(index, first)).0;
        self.in_sight = first..first + (first..records.len()).take_while(begins_in_sight).count();
    }

    pub fn mark_shown(&mut self) {
        self.question.iter_mut().for_each(|question| question.was_shown = true);
    }

    pub fn press(&mut self, key: Key) -> Wish {
        self.news = None;
        // The list is hidden behind the help, so a key must not act on it.
        if std::mem::take(&mut self.shows_help) && !matches!(key, Key::Byte(CTRL_C | CTRL_Z)) {
            return Wish::Nothing;
        }
        match (self.question.take(), key) {
            (_, Key::Byte(CTRL_C)) | (None, Key::Byte(b'q')) => return Wish::Quit,
            (_, Key::Byte(CTRL_Z)) => return Wish::Suspend,
            (Some(Question { action, record, was_shown: true }), Key::Byte(b'y' | b'Y')) => {
                let news = self.actions.begin(action, record);
                self.tell(news);
                return Wish::Look;
            }
            (Some(_), _) => self.tell(Some(News::Good("Nothing was done.".to_owned()))),
            (None, Key::Byte(CTRL_L)) => return Wish::Redraw,
            (None, Key::Byte(b's')) => self.ask(Action::Stop),
            (None, Key::Byte(b'r')) => self.ask(Action::Restart),
            (None, Key::Byte(b't')) => self.shows_trees ^= true,
            (None, Key::Byte(b'l')) => self.is_log_large ^= true,
            (None, Key::Byte(b'?')) => self.shows_help = true,
            (None, key) => self.select(key),
        }
        Wish::Nothing
    }

    fn select(&mut self, key: Key) {
        let (Some(at), page) = (self.position(), self.in_sight.len().max(1)) else { return };
        let wanted = match key {
            Key::Up | Key::Byte(b'k') => at.saturating_sub(1),
            Key::Down | Key::Byte(b'j') => at + 1,
            Key::PageUp => at.saturating_sub(page),
            Key::PageDown => at + page,
            Key::Home | Key::Byte(b'g') => 0,
            Key::End | Key::Byte(b'G') => usize::MAX,
            _ => return,
        };
        let records = &self.jobs.records;
        self.selected = Some(records[wanted.min(records.len() - 1)].job().clone());
        if records[at].state() == State::Ended {
            self.jobs.doubt();
        }
    }

    fn ask(&mut self, action: Action) {
        let Some(record) = self.record().cloned() else { return };
        let refusal = match action {
            _ if record.state() == State::Ended && !(action == Action::Stop && record.is_listed_as_failed()) => {
                "has ended"
            }
            Action::Restart if !record.can("restart") => "cannot be restarted: it was not begun by `start`",
            _ => return self.question = Some(Question { action, record, was_shown: false }),
        };
        self.tell(Some(News::Bad(format!("job {} {refusal}", record.job()))));
    }
}
