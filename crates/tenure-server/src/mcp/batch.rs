//! Batches of requests, which one version of the protocol requires and the rmcp library does not support. The requests
//! are passed to rmcp one by one, and the answers are gathered here. No I/O.

use rmcp::model::RequestId;

/// In all open batches together, since their answers are held until the last has come.
pub const MAX_MEMBERS: usize = 256;

#[derive(Default)]
pub struct Batch {
    pub awaited: Vec<RequestId>,
    pub answers: Vec<Vec<u8>>,
}

#[derive(Default)]
pub struct Batches(Vec<Batch>);

impl Batch {
    /// Nothing for a batch of notifications.
    fn line(self) -> Option<Vec<u8>> {
        let answers: Vec<&[u8]> = self.answers.iter().map(|answer| answer.trim_ascii_end()).collect();
        (!answers.is_empty()).then(|| [b"[", &answers.join(&b',')[..], b"]\n"].concat())
    }
}

impl Batches {
    pub fn room(&self) -> usize {
        MAX_MEMBERS - self.0.iter().map(|batch| batch.awaited.len() + batch.answers.len()).sum::<usize>()
    }

    pub fn awaits(&self, id: &RequestId) -> bool {
        self.0.iter().any(|batch| batch.awaited.contains(id))
    }

    /// Gives its line if it waits for nothing.
    pub fn open(&mut self, batch: Batch) -> Option<Vec<u8>> {
        if batch.awaited.is_empty() {
            return batch.line();
        }
        self.0.push(batch);
        None
    }

    /// Gives what can be sent now. A request that was cancelled has no answer.
    pub fn settle(&mut self, id: &RequestId, answer: Option<Vec<u8>>) -> Option<Vec<u8>> {
        let Some(index) = self.0.iter().position(|batch| batch.awaited.contains(id)) else { return answer };
        let mut batch = self.0.swap_remove(index);
        batch.awaited.retain(|awaited| awaited != id);
        batch.answers.extend(answer);
        self.open(batch)
    }

    /// What there is, once no more answers can come.
    pub fn close(self) -> impl Iterator<Item = Vec<u8>> {
        self.0.into_iter().filter_map(Batch::line)
    }
}
