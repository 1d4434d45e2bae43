//! Detecting that the russh library has shut a stream down, which it does not tell a handler.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::sync::oneshot;

pub struct Watched<S> {
    stream: S,
    open: Option<oneshot::Sender<()>>,
}

/// Also gives what is ready once the stream has been shut down or dropped.
pub fn watch<S>(stream: S) -> (Watched<S>, oneshot::Receiver<()>) {
    let (open, hung_up) = oneshot::channel();
    (Watched { stream, open: Some(open) }, hung_up)
}

impl<S: AsyncRead + Unpin> AsyncRead for Watched<S> {
    fn poll_read(mut self: Pin<&mut Self>, task: &mut Context<'_>, into: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(task, into)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Watched<S> {
    fn poll_write(mut self: Pin<&mut Self>, task: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(task, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.open = None;
        Pin::new(&mut self.stream).poll_shutdown(task)
    }
}
