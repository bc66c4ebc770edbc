//! A shell script to run remotely. Its text is fixed, and all that varies is a quoted argument.

use std::{fmt::Display, time::Duration};

/// Printed before a script's own output, which sets that apart from what login files print.
pub const BEGIN: &str = "morpho-begin";

pub struct Script {
    /// What it does, for errors: "preparing disks".
    pub what: &'static str,
    pub deadline: Duration,
    body: &'static str,
    arguments: Vec<String>,
}

impl Script {
    pub fn new(what: &'static str, body: &'static str) -> Self {
        Self { what, deadline: Duration::from_secs(120), body, arguments: Vec::new() }
    }

    /// A bash script, which runs as root if the user may sudo without a password, and else as the user.
    pub fn privileged(what: &'static str, bash: &'static str) -> Self {
        let body = r#"text=$1; shift
            if [ "$(id -u)" != 0 ] && sudo -n true 2>/dev/null; then exec sudo -n bash -c "$text" - "$@"; fi
            exec bash -c "$text" - "$@""#;
        Self::new(what, body).arg(bash)
    }

    pub fn bash(what: &'static str, text: &'static str) -> Self {
        Self::new(what, r#"text=$1; shift; exec bash -euc "$text" - "$@""#).arg(text)
    }

    /// For a guest. Root never works in the folders that a job's code can write in.
    pub fn as_hadoop(what: &'static str, text: &'static str) -> Self {
        let body = r#"text=$1; shift; cd /scratch
            exec setpriv --reuid hadoop --regid hadoop --clear-groups --no-new-privs sh -euc "$text" - "$@""#;
        Self::new(what, body).arg(text)
    }

    pub fn arg(self, argument: impl Display) -> Self {
        self.args([argument])
    }

    pub fn args(mut self, arguments: impl IntoIterator<Item = impl Display>) -> Self {
        self.arguments.extend(arguments.into_iter().map(|it| it.to_string()));
        self
    }

    pub fn within(self, deadline: Duration) -> Self {
        Self { deadline, ..self }
    }

    pub fn text(&self) -> String {
        let quote = |it: &String| format!(" '{}'", it.replace('\'', r"'\''"));
        let arguments: String = self.arguments.iter().map(quote).collect();
        format!(
            "set -eu; umask 022; PATH=$PATH:/usr/sbin:/sbin; printf '\\n{BEGIN}\\n'\n\
             set --{arguments}\n{}",
            self.body
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arguments_stay_text() {
        let awkward = ["a b", "it's", "$(false)", "`false`", "~", "*", "", "-x", "1\n2", "é;&#"];
        let script = Script::new("printing", r#"printf '%s|' "$@""#).args(awkward);
        let output = crate::local::run("sh", &["-c", &script.text()]).unwrap();
        assert_eq!(output, format!("\n{BEGIN}\n{}|", awkward.join("|")));
    }
}
