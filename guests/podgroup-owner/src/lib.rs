//! Gives pods a Volcano PodGroup that has the right owner and lives only as long as they run.
//!
//! At admission a pod is *linked*: it is annotated with the name of a group, which makes Volcano's own controller
//! skip it. A reconciler, keyed by that name, keeps the group in being while an unfinished pod names it.

mod contents;
mod group;
mod link;
mod owners;
mod reconcile;
mod settings;
mod usage;
mod validation_webhook;

use davit_sdk::configure::{Adjustments, MatchCondition};
use davit_sdk::{Result, input, json};

use crate::settings::Settings;

davit_sdk::export!(configure, admit = link::admit, reconcile = reconcile::reconcile);

fn configure() -> Result<Adjustments> {
    let settings: Settings = input::settings()?;
    settings.validate()?;
    let mut adjustments = Adjustments::default();
    if !settings.ignore_pod_validation_webhook {
        adjustments.notice = validation_webhook::objection()?;
    }
    let may_link = adjustments.notice.is_none();
    let hook = adjustments.admission("pods");
    hook.enabled = Some(may_link);
    hook.match_conditions = Some(vec![MatchCondition {
        name: "scheduler".into(),
        expression: format!("object.spec.schedulerName in {}", json!(settings.scheduler_names)),
    }]);
    Ok(adjustments)
}
