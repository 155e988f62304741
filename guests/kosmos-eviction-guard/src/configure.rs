//! Narrows the webhook, so that failing closed with the host down blocks nothing but guarded evictions.

use davit_sdk::configure::{Adjustments, MatchCondition};
use davit_sdk::{Kind, Object, Result, json, reads};

use crate::pod::SKIP_ANNOTATION;
use crate::settings::Settings;

/// The API server refuses a CEL expression of more than 100,000 characters.
const LONGEST_EXPRESSION: usize = 90_000;

pub fn narrow_hooks() -> Result<Adjustments> {
    let settings = Settings::read()?;
    settings.node_selector.validate().map_err(|error| format!("nodeSelector: {error}"))?;
    let guarded = reads::list(&Kind::NODE).selector(&settings.node_selector).fields(&["metadata.name"]);
    let names = guarded.iter::<Object>().map(|node| Ok(node?.metadata.name)).collect::<Result<Vec<_>>>()?;

    let users = condition("guarded-users", format!("request.userInfo.username in {}", json!(settings.users)));
    let nodes = condition("guarded-nodes", format!("oldObject.spec.?nodeName.orValue('') in {}", json!(names)));
    let active_pods = condition(
        "active-pods",
        format!(
            "!has(oldObject.metadata.deletionTimestamp) \
             && !(oldObject.?status.?phase.orValue('') in ['Succeeded', 'Failed']) \
             && oldObject.metadata.?annotations[?'{SKIP_ANNOTATION}'].orValue('') != 'true'"
        ),
    );

    let mut adjustments = Adjustments::default();
    let mut conditions = vec![users.clone(), active_pods];
    if nodes.expression.len() > LONGEST_EXPRESSION {
        adjustments.notice = Some(format!(
            "{} guarded nodes are too many to name in the webhook, so a host outage blocks evictions on every node",
            names.len()
        ));
    } else {
        conditions.push(nodes);
        adjustments.notice = names.is_empty().then(|| "no node matches nodeSelector".to_owned());
    }
    adjustments.admission("deletes").match_conditions = Some(conditions);
    let evictions = adjustments.admission("evictions");
    evictions.enabled = Some(settings.guard_eviction_api);
    evictions.match_conditions = Some(vec![users]);
    Ok(adjustments)
}

fn condition(name: &str, expression: String) -> MatchCondition {
    MatchCondition { name: name.to_owned(), expression }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{dark_node, host, with};

    #[test]
    fn names_that_would_not_fit_are_left_out_with_a_notice() {
        for (count, conditions, notice) in [(2990, 3, false), (3010, 2, true)] {
            let nodes =
                (0..count).map(|index| with(dark_node(), &json!({"metadata": {"name": format!("{index:027}")}})));
            let mut adjustments = host(0, &json!({})).objects(nodes).evaluate(narrow_hooks).unwrap();
            assert_eq!(adjustments.admission("deletes").match_conditions.as_ref().unwrap().len(), conditions);
            assert_eq!(adjustments.notice.is_some(), notice);
        }
    }
}
