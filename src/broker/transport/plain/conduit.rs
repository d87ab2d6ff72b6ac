//! The evaluator's end of one call on a plain host: its input, its output and its deadline.

use tokio::sync::{Mutex, mpsc, watch};
use tokio::time::Instant;

use crate::broker::transport::event::{Event, wait_awake};
use crate::core::wire::{CHUNK, CallId, Ending, Outcome, Stream};

pub(super) struct Conduit {
    pub id: CallId,
    pub deadline: Instant,
    pub events: mpsc::Sender<Event>,
    pub input: Mutex<mpsc::Receiver<Vec<u8>>>,
    pub is_cancelled: watch::Receiver<bool>,
}

impl Conduit {
    /// Waits for room. If nobody is listening, the output is dropped and the line goes on.
    pub async fn output(&self, stream: Stream, bytes: &[u8]) {
        for chunk in bytes.chunks(CHUNK) {
            let _ = self.events.send(Event::Output(stream, chunk.into())).await;
        }
    }

    pub async fn input(&self) -> Option<Vec<u8>> {
        self.input.lock().await.recv().await
    }

    /// Does `work`, unless the call is cancelled or its deadline comes first.
    pub async fn in_time<T>(
        &self,
        work: impl Future<Output = Result<T, Ending>>,
    ) -> Result<T, Ending> {
        let mut is_cancelled = self.is_cancelled.clone();
        tokio::select! {
            biased;
            Ok(_) = is_cancelled.wait_for(|&is_cancelled| is_cancelled) => {
                Err(Ending::new(Outcome::Cancelled, "cancelled: it was stopped before its end"))
            }
            () = wait_awake(self.deadline) => {
                Err(Ending::new(Outcome::TimedOut, "timed out: stopped at the role's timeout"))
            }
            result = work => result,
        }
    }
}
