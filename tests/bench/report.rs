//! `report` on a made-up campaign of 500 ten-minute trials on the paper's 22 hosts.

mod made_up;

use std::{path::Path, process::Command, time::Instant};

use anyhow::Result;
use made_up::{make_bundle, output};

const TRIALS: usize = 500;

fn main() -> Result<()> {
    let (binary, folder) = (morpho_tests::binary()?, tempfile::tempdir_in("/var/tmp")?);
    let (bundle, page) = (folder.path().join("bundle"), folder.path().join("bundle/report.html"));
    make_bundle(&binary, &bundle, TRIALS)?;
    let (_, errors) = output(
        Command::new("/usr/bin/time")
            .args(["-f", "%e s, %M KiB at most"])
            .arg(&binary)
            .arg("report")
            .arg(&bundle),
    )?;
    println!("report of {TRIALS} trials: {}", errors.lines().last().unwrap_or_default());

    let draw = |page: &Path| {
        let (mut chromium, start) = (Command::new("unshare"), Instant::now());
        chromium.args(
            "--net timeout 120 chromium --headless --no-sandbox --disable-gpu --no-first-run"
                .split(' '),
        );
        chromium.args(
            ["--user-data-dir", "--screenshot"]
                .map(|it| format!("{it}={}/{}.png", folder.path().display(), &it[2..])),
        );
        output(chromium.arg(page)).map(|_| start.elapsed().as_secs_f64())
    };
    let empty = [draw(&bundle.join("bundle.json"))?, draw(&bundle.join("bundle.json"))?][1];
    println!(
        "its {} MB page: {:.1} s in Chromium, against {empty:.1} s for an empty one",
        page.metadata()?.len() / 1_000_000,
        draw(&page)?
    );
    Ok(())
}
