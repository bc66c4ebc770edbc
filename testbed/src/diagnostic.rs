//! Turns a problem in a TOML file into an excerpt that points at its line.

use std::{collections::HashSet, ops::Range};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde::de::DeserializeOwned;
use toml::de::{DeTable, DeValue};

/// A file that cannot be used. Its text lists the problems, each with its line and fix.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(String);

pub struct Problem {
    /// Dotted, with list positions as numbers: `hosts.3.reserve.cores`.
    pub key: String,
    pub message: String,
    pub fix: String,
}

impl Problem {
    /// The problem with a number, if it is not in its range.
    pub fn outside(key: &str, value: f64, [least, most]: [f64; 2]) -> Option<Self> {
        (!(least..=most).contains(&value)).then(|| Self {
            key: key.into(),
            message: format!("`{key}` is out of range"),
            fix: format!("give {least} to {most}"),
        })
    }
}

#[derive(Default)]
pub struct Problems(pub Vec<Problem>);

impl Problems {
    pub fn add(
        &mut self,
        key: impl Into<String>,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) {
        self.0.push(Problem { key: key.into(), message: message.into(), fix: fix.into() });
    }

    pub fn add_if(&mut self, is_wrong: bool, key: &str, message: &str, fix: &str) {
        if is_wrong {
            self.add(key, message, fix);
        }
    }

    pub fn within(&mut self, key: &str, value: impl Into<f64>, range: [f64; 2]) {
        self.0.extend(Problem::outside(key, value.into(), range));
    }
}

/// One slip in a generated file can repeat on every host.
const MOST_SHOWN: usize = 10;

pub struct Source<'a> {
    pub text: &'a str,
    pub origin: &'a str,
    /// Completes "a valid ... file".
    pub kind: &'a str,
}

impl<'a> Source<'a> {
    /// The file's content, and the table that `report` needs to point at its lines.
    pub fn read<T: DeserializeOwned>(&self, newest: u32) -> Result<(T, DeTable<'a>), Invalid> {
        let root = DeTable::parse(self.text).map_err(|error| self.unreadable(&error))?;
        self.check_format(root.get_ref(), newest)?;
        let content = T::deserialize(toml::Deserializer::from(root.clone()));
        Ok((content.map_err(|error| self.unreadable(&error))?, root.into_inner()))
    }

    /// Comes first, so that a newer file is not refused for keys that this release lacks.
    pub fn check_format(&self, root: &DeTable, newest: u32) -> Result<(), Invalid> {
        let format =
            root.get("format").and_then(|it| it.get_ref().as_integer()?.as_str().parse().ok());
        let problem = format.filter(|it| !(1..=newest).contains(it)).map(|format: u32| Problem {
            key: "format".into(),
            message: format!("this release reads formats up to {newest}, not format {format}"),
            fix: "upgrade morpho-orch".into(),
        });
        self.report(root, problem.into_iter().collect())
    }

    pub fn report(&self, root: &DeTable, problems: Vec<Problem>) -> Result<(), Invalid> {
        if problems.is_empty() {
            return Ok(());
        }
        let (root, mut shown) = (DeValue::Table(root.clone()), HashSet::new());
        // A mistake in the hosts' defaults is found once for each host.
        let mut problems = (problems.iter().map(|it| (span_of(&root, &it.key), it)))
            .filter(|(span, problem)| shown.insert((span.clone(), &problem.fix)));
        let mut excerpts: Vec<_> = (problems.by_ref().take(MOST_SHOWN))
            .map(|(span, it)| self.excerpt(&it.message, span, Some(&it.fix)))
            .collect();
        if let more @ 1.. = problems.count() {
            excerpts.push(format!("and {more} more"));
        }
        Err(self.invalid(&excerpts))
    }

    pub fn unreadable(&self, error: &toml::de::Error) -> Invalid {
        let message = error.message().replace(" field ", " key ");
        let span = error.span().unwrap_or_default();
        let excerpt = match message.split_once("; ") {
            Some((cause, fix)) => self.excerpt(cause, span, Some(fix)),
            None => {
                let fix = suggest(&message).or_else(|| self.pasted_character(&span));
                self.excerpt(&message, span, fix.as_deref())
            }
        };
        self.invalid(&[excerpt])
    }

    /// Web pages and word processors put in no-break spaces and curly quotes, which look right.
    fn pasted_character(&self, span: &Range<usize>) -> Option<String> {
        let line_start = self.text.get(..span.start)?.rfind('\n').map_or(0, |at| at + 1);
        let line = self.text[line_start..].lines().next()?;
        if line.starts_with("```") {
            return Some("remove this line and its twin, which are Markdown's".into());
        }
        let odd = line.chars().find(|it| ['\u{a0}', '\r', '‘', '’', '“', '”'].contains(it))?;
        Some(format!("this line has U+{:04X}; use plain spaces, quotes and line ends", odd as u32))
    }

    fn invalid(&self, excerpts: &[String]) -> Invalid {
        Invalid(format!(
            "{} is not a valid {} file\n\n{}",
            self.origin,
            self.kind,
            excerpts.join("\n\n")
        ))
    }

    fn excerpt(&self, message: &str, span: Range<usize>, fix: Option<&str>) -> String {
        let snippet = Snippet::source(self.text)
            .path(self.origin)
            .annotation(AnnotationKind::Primary.span(span));
        let group = (Level::ERROR.primary_title(message).element(snippet))
            .elements(fix.map(|fix| Level::HELP.message(fix)));
        Renderer::plain().render(&[group])
    }
}

/// The span of the value at `key`, or of its nearest parent that the file has.
fn span_of(root: &DeValue, key: &str) -> Range<usize> {
    let (mut value, mut span) = (root, 0..0);
    for part in key.split('.') {
        let child = part.parse::<usize>().map_or_else(|_| value.get(part), |at| value.get(at));
        let Some(child) = child else { break };
        (value, span) = (child.get_ref(), child.span());
    }
    span
}

/// serde quotes the word that it found first, and then the ones that it knows.
fn suggest(message: &str) -> Option<String> {
    if message.starts_with("invalid type: string") && message.contains(", expected u") {
        return Some("write the number without quotes".into());
    }
    let mut quoted = message.split('`').skip(1).step_by(2);
    let found = quoted.next()?;
    if message.starts_with("missing key") {
        return Some(format!("add a line `{found} = ...` to this table"));
    }
    if !message.starts_with("unknown") {
        return None;
    }
    let likeness = |known: &&str| strsim::jaro_winkler(&found.to_lowercase(), known);
    let nearest = quoted.max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    Some(match nearest.filter(|known| likeness(known) > 0.75) {
        Some(known) => format!("did you mean `{known}`?"),
        None => format!("remove `{found}`, or use one of those listed"),
    })
}
