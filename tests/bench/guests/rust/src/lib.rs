//! The benchmarks' own guest. They pack it with manifests of their own.

use davit_sdk::{Kind, Object, Result, input, log, reads};

davit_sdk::export!(admit, reconcile);

fn admit(_hook: &str) -> Result<()> {
    loop {
        std::hint::spin_loop();
    }
}

/// The hook is named after the label that groups its pods. The logged line shows what ran, and on what.
fn reconcile(hook: &str) -> Result<()> {
    let key = input::key()?;
    let label = format!("metadata.labels.{hook}");
    let members = reads::list(&Kind::POD).namespace(&key.namespace).matching(&label, &[&key.name]);
    let (mut pods, mut turn) = (0, 0);
    for pod in members.fields(&["metadata.annotations.turn"]).iter::<Object>() {
        pods += 1;
        turn = turn.max(pod?.metadata.annotation("turn").and_then(|text| text.parse().ok()).unwrap_or(0_u64));
    }
    log::info(&format!("group {} has {pods} pods at turn {turn}.", key.name));
    Ok(())
}
