//! The host that OpenSSH would connect to, as far as its files can say.
//!
//! A `Match` block that depends on a command or on the network is passed over, so that a project has the same
//! name wherever the laptop is.

use std::{
    env,
    path::{Path, PathBuf},
};

use glob::{MatchOptions, Pattern};

use super::{
    address::Login,
    files::{Allowance, locate},
};

/// `None` unless a `HostName` applies. `command` is what git runs for SSH, if the user has chosen that.
pub(super) fn host_name(login: &Login, command: Option<String>) -> Option<String> {
    let mut search = Search {
        alias: login.host,
        host_name: None,
        user: login.user.map(String::from),
        tag: None,
        allowance: Allowance::new(),
    };
    let own = env::home_dir()?.join(".ssh");
    match search.take_arguments(&command.unwrap_or_default()) {
        Some(chosen) => search.read(&chosen, &own, 0),
        None => {
            search.read(&own.join("config"), &own, 0);
            search.read("/etc/ssh/ssh_config".as_ref(), "/etc/ssh".as_ref(), 0);
        }
    }
    search.host_name
}

/// Each option keeps the first value that it is given.
struct Search<'a> {
    alias: &'a str,
    host_name: Option<String>,
    user: Option<String>,
    tag: Option<String>,
    allowance: Allowance,
}

impl Search<'_> {
    /// Takes the options of an SSH command line, and returns the file that it names in place of the usual two.
    fn take_arguments(&mut self, command: &str) -> Option<PathBuf> {
        let (mut words, mut file) = (shlex::Shlex::new(command), None);
        while let Some(word) = words.next() {
            let Some((flag @ ("-F" | "-o"), attached)) = word.split_at_checked(2) else { continue };
            let argument = if attached.is_empty() { words.next()? } else { attached.into() };
            if flag == "-F" {
                file = Some(locate(&argument.replace("${HOME}", "~").replace("$HOME", "~"), ".".as_ref()));
            } else if let Some((keyword, arguments)) = split(&argument) {
                self.take_option(&keyword, &arguments);
            }
        }
        file
    }

    /// `base` is where relative includes are.
    fn read(&mut self, file: &Path, base: &Path, depth: usize) {
        let mut applies = true;
        for line in self.allowance.read(file).unwrap_or_default().lines() {
            if self.host_name.is_some() {
                return;
            }
            let Some((keyword, arguments)) = split(line) else { continue };
            match &*keyword {
                "host" => applies = is_among(self.alias, arguments.iter().map(String::as_str)),
                "match" => applies = self.meets(&arguments).unwrap_or(false),
                "include" if applies && depth < INCLUDE_DEPTH => {
                    arguments.iter().for_each(|pattern| self.include(pattern, base, depth + 1));
                }
                _ if applies => self.take_option(&keyword, &arguments),
                _ => {}
            }
        }
    }

    fn include(&mut self, pattern: &str, base: &Path, depth: usize) {
        let pattern = locate(&single_stars(pattern), base);
        let options = MatchOptions { require_literal_leading_dot: true, ..MatchOptions::new() };
        let Ok(files) = glob::glob_with(&pattern.to_string_lossy(), options) else { return };
        for file in files.flatten() {
            if self.allowance.is_spent() {
                return;
            }
            self.read(&file, base, depth);
        }
    }

    fn take_option(&mut self, keyword: &str, arguments: &[String]) {
        let Some(value) = arguments.first() else { return };
        match keyword {
            "hostname" => {
                let parts: Vec<_> = value.split("%%").map(|part| part.replace("%h", self.alias)).collect();
                self.host_name.get_or_insert(parts.join("%"))
            }
            "user" => self.user.get_or_insert(value.clone()),
            "tag" => self.tag.get_or_insert(value.clone()),
            _ => return,
        };
    }

    /// Whether all the criteria of a `Match` hold. `None` if that cannot be known.
    fn meets(&self, arguments: &[String]) -> Option<bool> {
        let mut words = arguments.iter().flat_map(|argument| argument.splitn(2, '='));
        let local_user = env::var("USER").or_else(|_| env::var("LOGNAME")).ok();
        while let Some(word) = words.next() {
            let holds = match &*word.trim_start_matches('!').to_ascii_lowercase() {
                "all" => true,
                // These hold only in SSH's second pass, when the host is settled.
                "canonical" | "final" => false,
                "host" | "originalhost" => {
                    is_among(&self.alias.to_lowercase(), words.next()?.to_lowercase().split(','))
                }
                "user" => is_among(self.user.as_ref().or(local_user.as_ref())?, words.next()?.split(',')),
                "localuser" => is_among(local_user.as_ref()?, words.next()?.split(',')),
                "tagged" => is_among(self.tag.as_deref().unwrap_or_default(), words.next()?.split(',')),
                _ => return None,
            };
            if holds == word.starts_with('!') {
                return Some(false);
            }
        }
        Some(true)
    }
}

/// A line's keyword, in lower case, and its arguments.
fn split(line: &str) -> Option<(String, Vec<String>)> {
    let (keyword, rest) = line.trim().split_once([' ', '\t', '='])?;
    let rest = rest.trim_start();
    // A line that cannot be split has no arguments, and so still ends the block before it.
    Some((
        keyword.to_ascii_lowercase(),
        shlex::split(rest.strip_prefix('=').unwrap_or(rest)).unwrap_or_default(),
    ))
}

/// Whether a pattern matches, and no negated one does.
fn is_among<'a>(text: &str, patterns: impl Iterator<Item = &'a str>) -> bool {
    let mut is_found = false;
    for pattern in patterns {
        match pattern.strip_prefix('!') {
            Some(negated) if matches(negated, text) => return false,
            Some(_) => {}
            None => is_found |= matches(pattern, text),
        }
    }
    is_found
}

/// Only `*` and `?` are special.
fn matches(pattern: &str, text: &str) -> bool {
    Pattern::new(&single_stars(pattern).replace('[', "[[]")).is_ok_and(|pattern| pattern.matches(text))
}

/// To SSH a run of stars is one star, and never a walk through folders.
fn single_stars(pattern: &str) -> String {
    let mut characters: Vec<_> = pattern.chars().collect();
    characters.dedup_by(|a, b| (*a, *b) == ('*', '*'));
    characters.into_iter().collect()
}

/// OpenSSH's own limit.
const INCLUDE_DEPTH: usize = 16;
