//! The checks on a call, and the values that prove them: received, permitted, authorised.
//!
//! The fields of those values are private, so only this file can make one.

use std::marker::PhantomData;
use std::sync::Arc;

use super::role_file::RoleFile;
use super::signers::Signers;
use crate::core::line::Refusal;
use crate::core::policy::{Class, Permit, Role, judge};
use crate::core::wire::link::Call;
use crate::core::wire::statement::Purpose;
use crate::core::wire::{Ending, Outcome};
use crate::gate::accounts::Accounts;
use crate::gate::caller::Challenge;
use crate::gate::landlock::Landlock;
use crate::gate::stop::check_no_shortage;

pub struct Trust {
    pub role_file: RoleFile,
    pub signers: Signers,
    accounts: Accounts,
    landlock: Landlock,
}

/// What a call asks for. It is part of each proof's type, so leave to resolve a line cannot be
/// used to run it.
pub trait Intent {
    fn purpose(call: &Call) -> Purpose<'_>;
}

pub enum ToRun {}

pub enum ToResolve {}

/// The role is usable, and the line may be parsed.
pub struct Received<'a, I> {
    call: &'a Call,
    challenge: Option<&'a Challenge>,
    role: Arc<Role>,
    signature: Verification,
    intent: PhantomData<I>,
}

/// Every command of the line matches a template of the role.
pub struct Permitted<'a, I> {
    received: Received<'a, I>,
    permit: Permit,
}

/// The line can be confined, is in the right stage, and is signed if it must be.
pub struct Authorised<'a, I>(Permitted<'a, I>);

#[derive(PartialEq)]
enum Verification {
    Passed,
    NotDone,
}

impl Trust {
    pub fn new(
        role_file: RoleFile,
        signers: Signers,
        accounts: Accounts,
        landlock: Landlock,
    ) -> Trust {
        Trust {
            role_file,
            signers,
            accounts,
            landlock,
        }
    }

    /// Loads the role. The root stage also verifies the signature here, since the login account
    /// can start that stage at will: root's parser must see only what a signer sent.
    pub fn receive<'a, I: Intent>(
        &self,
        call: &'a Call,
        challenge: Option<&'a Challenge>,
    ) -> Result<Received<'a, I>, Ending> {
        let role = self.role_file.load();
        check_no_shortage()?;
        let role = role.map_err(|error| {
            let message = format!("refused: the server's role cannot be used: {error}");
            Ending::new(Outcome::Refused, message)
        })?;

        let mut received = Received {
            call,
            challenge,
            role,
            signature: Verification::NotDone,
            intent: PhantomData,
        };

        // The root stage runs only lines with sudo, and those are all of the class admin.
        if self.accounts.is_root_stage() && received.needs_signature(Class::Admin) {
            let verified = self.verify(&received, Class::Admin);
            check_no_shortage()?;
            verified?;
            received.signature = Verification::Passed;
        }
        Ok(received)
    }

    pub fn authorise<'a, I: Intent>(
        &self,
        permitted: Permitted<'a, I>,
    ) -> Result<Authorised<'a, I>, Ending> {
        let checked = self.check(&permitted);
        check_no_shortage()?;
        checked?;
        Ok(Authorised(permitted))
    }

    fn check<I: Intent>(&self, permitted: &Permitted<I>) -> Result<(), Refusal> {
        let Permitted { received, permit } = permitted;
        let line = &received.call.line;
        let class = permit.class();

        if !self.landlock.is_present() && !received.role.allow_without_landlock {
            return Err(without_landlock(line));
        }

        // A read that is sent as a write takes a claim. Unsigned, it could use up the id of a write
        // that is still waiting, and stand as its outcome.
        let signed_as = class.max(received.call.class);
        if received.needs_signature(signed_as) {
            // The operator was asked about the class that the broker found. A one-shot call has
            // no broker, and fails below.
            if received.challenge.is_some() && class > received.call.class {
                return Err(sent_as_less(received.call, class));
            }
            if received.signature != Verification::Passed {
                self.verify(received, signed_as)?;
            }
        }

        if permit.needs_root() != self.accounts.is_root_stage() {
            let reason = "a line with sudo runs only in the root stage, and no other line does";
            return Err(Refusal::new(line, reason));
        }
        Ok(())
    }

    fn verify<I: Intent>(&self, received: &Received<I>, class: Class) -> Result<(), Refusal> {
        let call = received.call;
        let Some(challenge) = received.challenge else {
            let reason = format!("its class is {class}, and the login key alone allows only reads");
            return Err(Refusal::new(&call.line, reason).hint("send it through corvid-ssh"));
        };

        self.signers
            .verify(
                I::purpose(call),
                challenge,
                call.id,
                call.signature.as_ref(),
            )
            .map_err(|reason| Refusal::new(&call.line, reason))
    }
}

impl<'a, I: Intent> Received<'a, I> {
    pub fn judge(self) -> Result<Permitted<'a, I>, Refusal> {
        let permit = judge(&self.role, &self.call.line)?;
        Ok(Permitted {
            received: self,
            permit,
        })
    }

    /// For a line of this class.
    fn needs_signature(&self, class: Class) -> bool {
        // A resolution is no call, so `audit reconcile` would not show one that a stolen login key
        // asked for.
        if matches!(I::purpose(self.call), Purpose::Resolve { .. }) {
            return true;
        }
        if class == Class::Read {
            return false;
        }
        // A signature that is there must be good, even where the role would do without.
        self.call.signature.is_some() || !self.role.allow_unsigned_writes
    }
}

impl<I> Permitted<'_, I> {
    pub fn permit(&self) -> &Permit {
        &self.permit
    }
}

impl<I> Authorised<'_, I> {
    pub fn permit(&self) -> &Permit {
        &self.0.permit
    }

    pub fn call(&self) -> &Call {
        self.0.received.call
    }
}

impl Intent for ToRun {
    fn purpose(call: &Call) -> Purpose<'_> {
        Purpose::to_run(call)
    }
}

impl Intent for ToResolve {
    fn purpose(call: &Call) -> Purpose<'_> {
        Purpose::to_resolve(call)
    }
}

fn without_landlock(line: &str) -> Refusal {
    let reason = "this server's kernel has no Landlock, so the command cannot be confined";
    Refusal::new(line, reason).hint(
        "an operator can enable Landlock (lsm=landlock,...), or set allow_without_landlock = true",
    )
}

fn sent_as_less(call: &Call, class: Class) -> Refusal {
    let sent = call.class;
    let reason =
        format!("the server's role gives this the class {class}, but it was sent as {sent}");
    Refusal::new(&call.line, reason)
        .hint("an operator must bring the two copies of the role into line")
}
