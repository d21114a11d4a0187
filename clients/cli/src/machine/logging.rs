//! The running node's log: to standard error and to its file, at the level that `developer.logLevel` sets.

use std::{
    io::{self, Write},
    sync::Mutex,
};

use belfry_domain::{redaction::redact, text};
use belfry_node::{Home, actions::settings, serve::Handle};
use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use tracing_subscriber::{Registry, filter::Targets, fmt, prelude::*, reload};

use super::{console::Console, log_file::LogFile};

/// From the least said to the most.
#[derive(Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Level {
    Error,
    Warn,
    Info,
    Debug,
    Verbose,
}

pub(crate) struct Logging(reload::Handle<Targets, Registry>);

impl Logging {
    pub(crate) fn start(home: &Home) -> Self {
        let (filter, handle) = reload::Layer::new(Level::Info.filter());
        let lines = fmt::layer()
            .with_ansi(false)
            .with_writer(Mutex::new(Sink(LogFile::new(home.path()), Console::start())));
        tracing_subscriber::registry().with(filter).with(lines).init();
        Self(handle)
    }

    /// Takes the level from the settings now, and again whenever they change.
    pub(crate) async fn follow(self, node: Handle) {
        let mut subscription = node.subscribe();
        self.adopt(&node).await;
        tokio::spawn(async move {
            loop {
                let news = subscription.next().await.ok();
                if news.is_none_or(|news| news.documents.iter().any(sets_level)) {
                    self.adopt(&node).await;
                }
            }
        });
    }

    async fn adopt(&self, node: &Handle) {
        let get = settings::Get { key: KEY.into(), layers: Default::default() };
        if let Some(level) = node.run(get).await.ok().and_then(|found| Level::deserialize(found.value).ok()) {
            let _ = self.0.reload(level.filter());
        }
    }
}

/// Leaves why the node ended in the log's file, for when nobody sees its standard error.
pub(crate) fn record_failure(home: &Home, error: &anyhow::Error) {
    let _ =
        LogFile::new(home.path()).append(&line(&format!("{:.6} ERROR {error:#}", jiff::Timestamp::now())));
}

impl Level {
    /// The level whose word this is in the log.
    pub(crate) fn of_word(word: &str) -> Option<Self> {
        Self::value_variants().iter().copied().find(|level| level.for_tracing().as_str() == word)
    }

    fn for_tracing(self) -> tracing::Level {
        match self {
            Self::Error => tracing::Level::ERROR,
            Self::Warn => tracing::Level::WARN,
            Self::Info => tracing::Level::INFO,
            Self::Debug => tracing::Level::DEBUG,
            Self::Verbose => tracing::Level::TRACE,
        }
    }

    /// Libraries get no further than warnings, since their details include SQL and whole frames.
    fn filter(self) -> Targets {
        let level = self.for_tracing();
        Targets::new().with_default(level.min(tracing::Level::WARN)).with_target("belfry", level)
    }
}

/// Takes one whole event in each write. A full disk or a closed terminal does not stop the node.
struct Sink(LogFile, Console);

impl Write for Sink {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = line(&String::from_utf8_lossy(event));
        let _ = self.0.append(&line);
        self.1.write(line);
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn line(event: &str) -> String {
    let redacted = redact(&text::clip(event.trim_end(), LINE_BYTES, LINE_BYTES));
    text::printable(&redacted).replace('\n', " ") + "\n"
}

fn sets_level(changed: &belfry_node::Changed) -> bool {
    let level = |fields| belfry_domain::settings::scope::value(fields, KEY);
    changed.name.kind == belfry_domain::settings::KIND && level(&changed.before) != level(&changed.after)
}

const KEY: &str = "developer.logLevel";
/// One large call should not push everything else out of the log.
const LINE_BYTES: usize = 4096;
