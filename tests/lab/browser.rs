//! Headless Chromium, driven through its debugging pipe.

use std::{
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, ChildStdin, ChildStdout, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

pub struct Browser {
    child: Child,
    orders: ChildStdin,
    answers: BufReader<ChildStdout>,
    session: Option<String>,
}

impl Browser {
    /// `shell` is an `sh` with a deadline, where the browser is to run.
    pub fn start(mut shell: Command, profile: &Path) -> Result<Self> {
        let chromium = r#"exec chromium --headless --no-sandbox --disable-gpu --no-first-run --no-proxy-server \
            --disable-background-networking --remote-debugging-pipe --user-data-dir="$0" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#;
        let mut child = shell
            .args(["-c", chromium])
            .arg(profile)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let (orders, answers) = child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
        let mut browser = Self { child, orders, answers: BufReader::new(answers), session: None };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}))?;
        let session = browser
            .call("Target.attachToTarget", json!({"targetId": tab["targetId"], "flatten": true}))?;
        browser.session = session["sessionId"].as_str().map(Into::into);
        Ok(browser)
    }

    /// Its result is null if it has failed, as one does that meets a reload.
    fn call(&mut self, method: &str, parameters: Value) -> Result<Value> {
        let mut order = json!({"id": 1, "method": method, "params": parameters});
        self.session.iter().for_each(|session| order["sessionId"] = session.as_str().into());
        self.orders.write_all(format!("{order}\0").as_bytes())?;
        for message in (&mut self.answers).split(0) {
            let mut message: Value = serde_json::from_slice(&message?)?;
            if message["id"] == 1 {
                return Ok(message["result"].take());
            }
        }
        anyhow::bail!("Chromium ended during {method}")
    }

    pub fn open(&mut self, url: &str) -> Result<()> {
        self.call("Page.navigate", json!({"url": url})).map(drop)
    }

    /// Waits until a JavaScript expression has a value other than false, null or undefined.
    pub fn until(&mut self, expression: &str) -> Result<Value> {
        let start = Instant::now();
        loop {
            let mut answer = self.call(
                "Runtime.evaluate",
                json!({"expression": expression, "returnByValue": true}),
            )?;
            match answer.pointer_mut("/result/value").map(Value::take) {
                None | Some(Value::Null | Value::Bool(false)) => {}
                Some(value) => return Ok(value),
            }
            ensure!(
                start.elapsed() < Duration::from_secs(240),
                "the page never had {expression}: {answer}"
            );
            thread::sleep(Duration::from_millis(200));
        }
    }

    /// Of the first element that `selector` finds, once there is one.
    pub fn text(&mut self, selector: &str) -> Result<Value> {
        self.until(&format!(
            "document.readyState == 'complete' && document.querySelector({})?.textContent",
            json!(selector)
        ))
    }

    pub fn click(&mut self, selector: &str) -> Result<()> {
        self.until(&format!(
            "(it => it && (it.click(), true))(document.querySelector({}))",
            json!(selector)
        ))
        .map(drop)
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        self.session = None;
        _ = self.call("Browser.close", json!({}));
        _ = self.child.wait();
    }
}
