//! A limit on the size of a message, which rmcp would otherwise gather without end.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, ReadBuf};

use crate::wire::Ending;

/// Room for the largest text that can be written, with every byte escaped.
const MAX_MESSAGE: usize = 32 << 20;

/// How long the line is that is being read.
#[derive(Clone, Default)]
pub struct Length(Arc<AtomicUsize>);

pub struct Bounded<R>(pub R, pub Length);

impl Length {
    pub fn check(&self) -> Result<(), Ending> {
        let too_long = || {
            Ending::not_started(format!(
                "a message is over the limit of {MAX_MESSAGE} bytes: send large content with put_file"
            ))
        };
        if self.0.load(Relaxed) > MAX_MESSAGE { Err(too_long()) } else { Ok(()) }
    }
}

impl<R: AsyncRead + Unpin> AsyncRead for Bounded<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let start = buffer.filled().len();
        if self.1.check().is_ok() {
            ready!(Pin::new(&mut self.0).poll_read(context, buffer))?;
            let (new, length) = (&buffer.filled()[start..], &self.1.0);
            length.store(
                memchr::memrchr(b'\n', new).map_or(length.load(Relaxed) + new.len(), |at| new.len() - at),
                Relaxed,
            );
        }
        Poll::Ready(Ok(()))
    }
}
