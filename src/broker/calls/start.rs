//! Starting a call's task.

use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::rc::Rc;

use futures_util::FutureExt;
use tokio::task::spawn_local;

use super::job::Job;
use crate::core::wire::{Ending, Outcome};

/// Starts a call when it is dropped, which lets its caller be told the id before anything is sent.
pub struct Start(Option<Pin<Box<dyn Future<Output = ()>>>>);

impl Start {
    /// A fault of ours in `run` ends this job, and no other.
    pub(super) fn of(job: Rc<Job>, run: impl Future<Output = ()> + 'static) -> Start {
        let guarded = async move {
            if AssertUnwindSafe(run).catch_unwind().await.is_err() {
                let message = "the broker met a fault of its own in this call";
                job.finish(Ending::new(Outcome::Unknown, message));
            }
        };
        Start(Some(Box::pin(guarded)))
    }
}

impl Drop for Start {
    fn drop(&mut self) {
        if let Some(run) = self.0.take() {
            spawn_local(run);
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::task::LocalSet;

    use super::*;
    use crate::broker::calls::Breadth;
    use crate::broker::calls::job::{Jobs, Keeping, Phase};
    use crate::broker::config::Profile;
    use crate::core::wire::CallId;

    #[test]
    fn a_panic_ends_its_own_job_as_unknown_and_no_other() {
        let jobs = Jobs::default();
        let [faulty, sound] = [(); 2].map(|()| {
            let profile = Rc::new(Profile::default());
            jobs.add(
                CallId::random(),
                profile,
                Vec::new(),
                Breadth::OneHost,
                Keeping::Kept,
                Phase::Running,
            )
        });

        let runtime = tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap();
        LocalSet::new().block_on(&runtime, async {
            let finishing = sound.clone();
            drop(Start::of(faulty.clone(), async { panic!("a fault") }));
            drop(Start::of(sound.clone(), async move {
                finishing.finish(Ending::done(0))
            }));
            faulty.until(Job::has_ended).await;
            sound.until(Job::has_ended).await;
        });

        assert_eq!(faulty.ending().unwrap().outcome, Outcome::Unknown);
        assert_eq!(sound.ending().unwrap().outcome, Outcome::Done);
    }
}
