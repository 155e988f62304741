//! Prints figures, and holds them against their targets.

use std::sync::Mutex;

static MISSED: Mutex<Vec<String>> = Mutex::new(Vec::new());

pub fn title(text: &str) {
    println!("\n== {text}");
}

pub fn figures(subject: &str, figures: &[(f64, &str)]) {
    let shown: Vec<_> = figures.iter().map(|(value, unit)| format!("{} {unit}", number(*value))).collect();
    println!("{subject:<32} {}", shown.join(", "));
}

pub fn at_most(what: &str, value: f64, target: f64) {
    let line = format!("{what}: {} (at most {})", number(value), number(target));
    let holds = value <= target;
    println!("  {} {line}", if holds { "holds " } else { "MISSED" });
    if !holds {
        MISSED.lock().unwrap().push(line);
    }
}

pub fn summary() {
    let missed = MISSED.lock().unwrap();
    title(&format!("Targets missed: {}", missed.len()));
    for line in missed.iter() {
        println!("{line}");
    }
}

fn number(value: f64) -> String {
    let decimals = match value.abs() {
        whole if whole >= 100.0 || whole.fract() == 0.0 => 0,
        10.0.. => 1,
        1.0.. => 2,
        _ => 3,
    };
    format!("{value:.decimals$}")
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
