//! The routes for the broker's state, and its kill switch.

use crate::admin::ui::api::Api;
use crate::admin::ui::asked::Asked;
use crate::admin::ui::problem::Problem;
use crate::core::wire::operator::{Done, Request, Status};

pub fn add_routes(api: &mut Api) {
    api.add("GET /status", "The broker's state", status);
    api.add("POST /halt", "Stop every call, and refuse all", halt);
    api.add("DELETE /halt", "Lift a halt", resume);
}

fn status(asked: Asked) -> Result<Status, Problem> {
    asked.shared.ask(Request::Status)
}

fn halt(asked: Asked) -> Result<Done, Problem> {
    asked.change(Request::Halt { halted: true })
}

fn resume(asked: Asked) -> Result<Done, Problem> {
    asked.change(Request::Halt { halted: false })
}
