//! Hadoop's settings as TOML: in an experiment, and in the file that `tune` writes.

use std::collections::BTreeMap;

use morpho_testbed::{Invalid, Problems, Source};
use serde::{Deserialize, Serialize};
use toml::{Table, Value};

use super::{as_list, first_format};
use crate::hadoop::workload::REDUCERS;

const FORMAT: u32 = 1;

/// One value for each key.
pub type Variant = BTreeMap<String, String>;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct SettingsFile {
    #[serde(default = "first_format")]
    format: u32,
    settings: Table,
}

pub fn parse_file(text: &str, origin: &str) -> Result<Variant, Invalid> {
    let source = Source { text, origin, kind: "settings" };
    let (SettingsFile { settings, .. }, root) = source.read(FORMAT)?;
    let mut problems = Problems::default();
    check_single("settings", &settings, &mut problems);
    source.report(&root, problems.0)?;
    Ok(variant(&settings))
}

pub fn to_file(settings: &Variant) -> Result<String, toml::ser::Error> {
    toml::to_string(&SettingsFile { format: FORMAT, settings: to_table(settings) })
}

pub fn reducers(settings: &Variant) -> Option<u32> {
    settings.get(REDUCERS)?.trim().parse().ok()
}

pub fn to_table(settings: &Variant) -> Table {
    settings.iter().map(|(key, value)| (key.clone(), value.as_str().into())).collect()
}

/// Each key with its values. A key that has dots but no quotes is a table in a table.
pub(super) fn flatten(prefix: &str, table: &Table) -> Vec<(String, Vec<String>)> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let entry = |(key, value): (&String, &Value)| match value {
        Value::Table(inner) => flatten(&format!("{prefix}{key}."), inner),
        _ => vec![(format!("{prefix}{key}"), as_list(value).iter().map(text).collect())],
    };
    table.iter().flat_map(entry).collect()
}

/// Of a table that has passed `check_single`.
pub(super) fn variant(table: &Table) -> Variant {
    flatten("", table).into_iter().map(|(key, values)| (key, values.concat())).collect()
}

/// `place` is the table's key in its file.
pub(super) fn check(place: &str, table: &Table, problems: &mut Problems) {
    let mut keys = std::collections::BTreeSet::new();
    for (key, values) in flatten("", table) {
        let shown = key.escape_debug().to_string();
        let is_unwritable = values.iter().chain([&key]).any(|it| it.contains(char::is_control));
        for (is_wrong, fault, fix) in [
            (values.is_empty(), "has no value", "give at least one"),
            (is_unwritable, "has a control character", "take it out"),
            (!keys.insert(key), "is set both with quotes and without", "keep one of the two"),
        ] {
            problems.add_if(is_wrong, place, &format!("`{shown}` {fault}"), fix);
        }
    }
}

pub(super) fn check_single(place: &str, table: &Table, problems: &mut Problems) {
    check(place, table, problems);
    for (key, _) in flatten("", table).iter().filter(|(_, values)| values.len() > 1) {
        let message = format!("`{}` has several values", key.escape_debug());
        problems.add(place, message, "give one, and a list as text with commas");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_settings_file_is_read_as_typed_and_as_written() {
        let typed = "[settings]\nmapreduce.task.io.sort.mb = 64\n'a.b' = true\nc = 'x \"y\"'";
        let read = parse_file(typed, "typed").unwrap();
        let pairs: Vec<_> = read.iter().map(|(key, value)| format!("{key}={value}")).collect();
        assert_eq!(pairs, ["a.b=true", "c=x \"y\"", "mapreduce.task.io.sort.mb=64"]);
        assert_eq!(parse_file(&to_file(&read).unwrap(), "written").unwrap(), read);
        for (text, cause) in [
            ("[settings]\na = [1, 2]", "several values"),
            ("[settings]\na.b = 1\n'a.b' = 2", "with quotes and without"),
            ("format = 2\n[settings]", "upgrade morpho-orch"),
            ("a.b = 1", "unknown key `a`"),
        ] {
            assert!(parse_file(text, "bad").unwrap_err().to_string().contains(cause), "{text}");
        }
    }
}
