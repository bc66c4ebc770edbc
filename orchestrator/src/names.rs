//! Names that end up in domains, folders and URLs. Each is checked once, where it enters.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct ClusterName(String);

const LONGEST_NAME: usize = 48;

fn allowed_in_name(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || "._-".contains(letter)
}

impl ClusterName {
    /// The owner's name, with what a cluster's name cannot hold replaced, and then `suffix`.
    pub fn for_owner(owner: &str, suffix: &str) -> Self {
        let stem = owner.trim_start_matches(|it: char| !it.is_ascii_alphanumeric());
        let stem = stem.replace(|it| !allowed_in_name(it), "-");
        let stem = if stem.is_empty() { "cluster" } else { &stem };
        Self(format!("{stem:.width$}{suffix}", width = LONGEST_NAME - suffix.len()))
    }
}

impl FromStr for ClusterName {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let usable = name.starts_with(|it: char| it.is_ascii_alphanumeric())
            && name.len() <= LONGEST_NAME
            && name.chars().all(allowed_in_name);
        usable.then(|| Self(name.into())).ok_or_else(|| {
            format!(
                "a cluster's name is up to {LONGEST_NAME} ASCII letters, digits, `.`, `_` and `-`, \
                 and starts with a letter or digit"
            )
        })
    }
}

impl TryFrom<String> for ClusterName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

impl fmt::Display for ClusterName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// An absolute path in an HDFS, with no empty, `.` or `..` part.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HdfsPath(String);

/// Holds unfinished uploads and output. Everything below it is ours.
const WORK_ROOT: &str = "/.morpho";

impl HdfsPath {
    pub fn root() -> Self {
        Self("/".into())
    }

    pub fn work_root() -> Self {
        Self(WORK_ROOT.into())
    }

    /// The folder in which one command keeps what it has not yet published.
    pub fn work_folder(id: &str) -> Self {
        Self(format!("{WORK_ROOT}/{id}"))
    }

    /// A path as HDFS itself printed it, which needs no checking.
    pub fn reported(path: &str) -> Self {
        Self(format!("/{}", path.trim_matches('/')))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// `relative` is empty, or made of names that HDFS accepts.
    pub fn join(&self, relative: &str) -> Self {
        match relative {
            "" => self.clone(),
            _ => Self(format!("{}/{relative}", self.0.trim_end_matches('/'))),
        }
    }

    pub fn name(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    pub fn parent(&self) -> Self {
        let (parent, _) = self.0.rsplit_once('/').unwrap_or_default();
        Self::root().join(parent.trim_start_matches('/'))
    }

    /// What is left of this path below `ancestor`, if it lies there.
    pub fn below(&self, ancestor: &Self) -> Option<&str> {
        match self.0.strip_prefix(ancestor.0.trim_end_matches('/'))? {
            "" => Some(""),
            rest => rest.strip_prefix('/'),
        }
    }

    /// MapReduce reads input paths as comma-separated globs. This one matches only the path.
    pub fn as_glob(&self) -> String {
        let mut glob = String::new();
        for letter in self.0.chars() {
            match letter {
                // The list is split before escapes are read, but never inside braces.
                ',' => glob.push_str(r"{\,}"),
                '*' | '?' | '[' | ']' | '{' | '}' | '\\' => glob.extend(['\\', letter]),
                _ => glob.push(letter),
            }
        }
        glob
    }
}

/// Whether MapReduce skips a file or folder of this name.
pub fn is_hidden(name: &str) -> bool {
    name.starts_with(['_', '.'])
}

impl FromStr for HdfsPath {
    type Err = String;

    fn from_str(path: &str) -> Result<Self, String> {
        if path.contains("://") {
            return Err("give a path such as /data/text; the testbed file names the HDFS".into());
        }
        if !path.starts_with('/') {
            return Err(format!("an HDFS path starts with a slash: /{path}"));
        }
        if path.contains(|it: char| it == ':' || it.is_control()) {
            return Err("an HDFS path cannot hold a colon or a control character".into());
        }
        let parts: Vec<_> = path.split('/').filter(|part| !part.is_empty()).collect();
        if parts.iter().any(|part| [".", ".."].contains(part)) {
            return Err("an HDFS path cannot have a `.` or `..` part".into());
        }
        if parts.iter().any(|part| part.len() > 255) || parts.len() > 900 || path.len() > 7000 {
            return Err(
                "an HDFS path has at most 7,000 bytes and 900 parts, of 255 bytes each".into()
            );
        }
        if parts.first() == Some(&".reserved") {
            return Err("/.reserved is HDFS's own".into());
        }
        Ok(Self::root().join(&parts.join("/")))
    }
}

impl fmt::Display for HdfsPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> HdfsPath {
        text.parse().unwrap()
    }

    #[test]
    fn paths_are_normalised_or_refused() {
        assert_eq!(path("//data//a b/").as_str(), "/data/a b");
        assert_eq!(path("/data").parent(), HdfsPath::root());
        assert_eq!(path("/data/a/b").parent(), path("/data/a"));
        for text in ["data", "hdfs://head/data", "/a:b", "/a/../b", "/a\nb"] {
            assert!(text.parse::<HdfsPath>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_sibling_with_the_same_prefix_is_not_below() {
        assert_eq!(path("/data/a/b").below(&path("/data")), Some("a/b"));
        assert_eq!(path("/data").below(&HdfsPath::root()), Some("data"));
        assert_eq!(path("/database").below(&path("/data")), None);
    }

    #[test]
    fn any_owner_gives_a_usable_cluster_name() {
        for owner in ["ada", "LAB\\ada l", "ünï", "", "_", &"x".repeat(200)] {
            let name = ClusterName::for_owner(owner, "-run-0a1b");
            assert_eq!(name.to_string().parse(), Ok(name));
        }
    }
}
