//! Times commands side by side.

use std::time::Instant;

use anyhow::Result;

/// `make bench ROUNDS=1` gives a quick look.
pub fn rounds() -> usize {
    std::env::var("ROUNDS").ok().and_then(|it| it.parse().ok()).unwrap_or(3).max(1)
}

pub fn seconds<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let start = Instant::now();
    work()?;
    Ok(start.elapsed().as_secs_f64())
}

/// Each contender's median, of the seconds that it returns. They take turns, because a machine's
/// speed drifts.
pub fn medians<const N: usize>(
    rounds: usize,
    contenders: [&dyn Fn() -> Result<f64>; N],
) -> Result<[f64; N]> {
    let mut times = [const { Vec::new() }; N];
    for _ in 0..rounds {
        for (contender, times) in contenders.iter().zip(&mut times) {
            times.push(contender()?);
        }
    }
    Ok(times.map(median))
}

pub fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}
