//! Counters and gauges on the host's `/metrics`. The number of series is bounded, so keep object names out of labels.

use std::collections::BTreeMap;

use crate::json::encode;
use crate::sys;

pub fn add_counter(name: &str, labels: &[(&str, &str)], amount: f64) {
    sys::metrics::add_counter(name, &encode_labels(labels), amount);
}

/// Sets this key's share of a gauge. The host reports the sum over all keys.
pub fn set_gauge(name: &str, labels: &[(&str, &str)], value: f64) {
    sys::metrics::set_gauge(name, &encode_labels(labels), value);
}

fn encode_labels(labels: &[(&str, &str)]) -> Vec<u8> {
    encode(&labels.iter().copied().collect::<BTreeMap<_, _>>())
}
