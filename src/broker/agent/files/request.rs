//! Which operation a file request comes to.

use super::remote::RemoteFile;
use super::{local, upload};
use crate::broker::agent::intake::Intake;
use crate::broker::calls::{Entered, Work};
use crate::broker::mask::Masking;
use crate::core::policy::file::Verb;
use crate::core::wire::Ending;
use crate::core::wire::agent::{Destination, FileAction};

pub async fn enter(
    intake: Intake<'_, '_>,
    to: &Destination,
    path: &str,
    action: FileAction,
) -> Result<Entered, Ending> {
    let mut order = intake.order();
    let Intake {
        services,
        caller,
        profile,
        record,
        ..
    } = intake;
    let mut file = RemoteFile {
        services,
        profile,
        to,
        path,
        record,
    };

    let verb = match action {
        FileAction::Stat { follow } => Verb::Stat { follow },
        FileAction::List => Verb::List,
        FileAction::Probe => {
            caller.to.print(&profile.max_upload.to_string());
            Verb::Probe {
                overwrite: true,
                mode: None,
            }
        }
        FileAction::Read(part) => {
            let (part, lead_in) = part.with_lead_in();
            order.masking = lead_in.map_or(Masking::Masked, Masking::MaskedAfter);
            Verb::Get(part)
        }
        FileAction::Download => {
            order.masking = Masking::Exact;
            Verb::Copy
        }
        FileAction::Get { into, overwrite } => {
            file.admit(Verb::Copy)?;
            local::check_destination(profile, &into)?;
            if !overwrite {
                local::check_absent(&into)?;
            }
            order.masking = Masking::Exact;
            Verb::Copy
        }
        FileAction::Put { .. }
        | FileAction::Upload { .. }
        | FileAction::Write { .. }
        | FileAction::Replace { .. }
        | FileAction::Rewrite => upload::plan(&mut file, caller, action, &mut order).await?,
    };

    let admitted = file.admit(verb)?;
    let resolved = services.calls.resolve(admitted).await?;
    services.calls.enter(Work::One(resolved), order, record)
}
