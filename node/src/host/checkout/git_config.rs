//! Git's configuration for one checkout: every file that git would read, in its order, with their includes.

use std::{
    env,
    path::{Path, PathBuf},
};

use glob::{MatchOptions, Pattern};

use super::{
    Checkout,
    files::{Allowance, locate},
    git_syntax::{self, Variable},
};

pub(super) struct GitConfig(Vec<Variable>);

impl GitConfig {
    pub(super) fn read(checkout: &Checkout) -> Self {
        let (config, asks_for_urls) = Reader::read_all(checkout, Vec::new());
        if !asks_for_urls {
            return config;
        }
        // An include may depend on a remote that only a later file gives.
        Reader::read_all(checkout, config.urls().map(|url| url.value.clone()).collect()).0
    }

    /// The address of `origin`, else of the first remote, as it is written.
    pub(super) fn remote(&self) -> Option<&str> {
        let mut urls: Vec<&Variable> = Vec::new();
        for url in self.urls() {
            if url.value.is_empty() {
                urls.retain(|earlier| earlier.subsection != url.subsection);
            } else {
                urls.push(url);
            }
        }
        Some(&urls.iter().find(|url| url.subsection == "origin").or(urls.first())?.value)
    }

    /// Applies the longest `insteadOf` that fits.
    pub(super) fn rewrite(&self, url: &str) -> String {
        let rules = self.0.iter().filter(|rule| rule.is("url", "insteadof") && url.starts_with(&rule.value));
        // Of two as long, git takes the one whose base it met first.
        let met =
            |base: &str| self.0.iter().position(|rule| rule.section == "url" && rule.subsection == base);
        match rules.min_by_key(|rule| (url.len() - rule.value.len(), met(&rule.subsection))) {
            Some(rule) => format!("{}{}", rule.subsection, &url[rule.value.len()..]),
            None => url.into(),
        }
    }

    pub(super) fn ssh_command(&self) -> Option<String> {
        env::var("GIT_SSH_COMMAND").ok().or_else(|| self.last("core", "sshcommand").map(String::from))
    }

    fn urls(&self) -> impl Iterator<Item = &Variable> {
        self.0.iter().filter(|variable| variable.is("remote", "url"))
    }

    fn last(&self, section: &str, key: &str) -> Option<&str> {
        Some(&self.0.iter().rfind(|variable| variable.is(section, key))?.value)
    }
}

struct Reader<'a> {
    checkout: &'a Checkout,
    /// Every remote's address, for `hasconfig`.
    urls: Vec<String>,
    asks_for_urls: bool,
    allowance: Allowance,
    config: GitConfig,
}

impl<'a> Reader<'a> {
    /// Also says whether any include depends on `urls`.
    fn read_all(checkout: &'a Checkout, urls: Vec<String>) -> (GitConfig, bool) {
        let (allowance, config) = (Allowance::new(), GitConfig(Vec::new()));
        let mut reader = Self { checkout, urls, asks_for_urls: false, allowance, config };
        for file in system_file().into_iter().chain(global_files()) {
            reader.begin(&file);
        }
        reader.begin(&checkout.common_dir.join("config"));
        if reader.config.last("extensions", "worktreeconfig").is_some_and(is_true) {
            reader.begin(&checkout.git_dir.join("config.worktree"));
        }
        reader.take(environment_variables(), &checkout.git_dir, 0);
        (reader.config, reader.asks_for_urls)
    }

    /// Each has an allowance of its own, so that a loop in one file does not hide the remote in the next.
    fn begin(&mut self, file: &Path) {
        self.allowance = Allowance::new();
        self.read(file, 0);
    }

    fn read(&mut self, file: &Path, depth: usize) {
        if depth <= INCLUDE_DEPTH
            && let Some(text) = self.allowance.read(file)
        {
            self.take(git_syntax::parse(&text), file, depth);
        }
    }

    fn take(&mut self, variables: Vec<Variable>, file: &Path, depth: usize) {
        for variable in variables {
            if variable.is("include", "path")
                || (variable.is("includeif", "path") && self.holds(&variable.subsection, file))
            {
                self.read(&locate(&variable.value, file.parent().unwrap_or(file)), depth + 1);
            } else {
                self.config.0.push(variable);
            }
        }
    }

    fn holds(&mut self, condition: &str, file: &Path) -> bool {
        match condition.split_once(':') {
            Some(("gitdir", pattern)) => self.is_in(pattern, file, true),
            Some(("gitdir/i", pattern)) => self.is_in(pattern, file, false),
            Some(("onbranch", pattern)) => {
                self.checkout.branch.as_ref().is_some_and(|branch| matches(&and_below(pattern), branch, true))
            }
            Some(("hasconfig", rest)) => {
                self.asks_for_urls = true;
                let pattern = rest.strip_prefix("remote.*.url:");
                pattern.is_some_and(|pattern| self.urls.iter().any(|url| matches(pattern, url, true)))
            }
            _ => false,
        }
    }

    fn is_in(&self, pattern: &str, file: &Path, case_sensitive: bool) -> bool {
        let literal = |folder: Option<&Path>| Pattern::escape(&folder.unwrap_or(file).to_string_lossy());
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
        let pattern = match pattern.split_once('/') {
            Some(("~", rest)) => {
                format!("{}/{rest}", literal(env::home_dir().as_deref().map(real).as_deref()))
            }
            Some((".", rest)) => format!("{}/{rest}", literal(real(file).parent())),
            Some(("", _)) => pattern.into(),
            _ => format!("**/{pattern}"),
        };
        matches(&and_below(&pattern), &self.checkout.git_dir.to_string_lossy(), case_sensitive)
    }
}

/// A pattern that ends in a slash matches everything below it.
fn and_below(pattern: &str) -> String {
    if pattern.ends_with('/') { format!("{pattern}**") } else { pattern.into() }
}

fn matches(pattern: &str, text: &str, case_sensitive: bool) -> bool {
    // Git reads `**` as `*` unless it is a whole component, and `[^` as `[!`.
    let component = |part: &str| if part == "**" { part.into() } else { part.replace("**", "*") };
    let pattern = pattern.split('/').map(component).collect::<Vec<String>>().join("/").replace("[^", "[!");
    let options = MatchOptions { case_sensitive, require_literal_separator: true, ..MatchOptions::new() };
    Pattern::new(&pattern).is_ok_and(|pattern| pattern.matches_with(text, options))
}

fn system_file() -> Option<PathBuf> {
    if env::var("GIT_CONFIG_NOSYSTEM").is_ok_and(|value| is_true(&value)) {
        return None;
    } else if let Some(file) = env::var_os("GIT_CONFIG_SYSTEM") {
        return Some(file.into());
    }
    // A git that is not the system's, such as Homebrew's, looks under its own prefix.
    let bin =
        env::split_paths(&env::var_os("PATH").unwrap_or_default()).find(|bin| bin.join("git").is_file());
    let prefix = bin.as_deref().and_then(Path::parent).filter(|&prefix| prefix != Path::new("/usr"));
    let own = prefix.map(|prefix| prefix.join("etc/gitconfig")).filter(|file| file.is_file());
    Some(own.unwrap_or_else(|| "/etc/gitconfig".into()))
}

fn global_files() -> Vec<PathBuf> {
    if let Some(file) = env::var_os("GIT_CONFIG_GLOBAL") {
        return vec![file.into()];
    }
    let Some(home) = env::home_dir() else { return Vec::new() };
    let xdg = env::var_os("XDG_CONFIG_HOME").filter(|folder| !folder.is_empty());
    vec![xdg.map_or_else(|| home.join(".config"), PathBuf::from).join("git/config"), home.join(".gitconfig")]
}

fn environment_variables() -> Vec<Variable> {
    let count: usize = env::var("GIT_CONFIG_COUNT").ok().and_then(|count| count.parse().ok()).unwrap_or(0);
    let variable = |index| {
        let name = env::var(format!("GIT_CONFIG_KEY_{index}")).ok()?;
        Variable::named(&name, env::var(format!("GIT_CONFIG_VALUE_{index}")).ok()?)
    };
    (0..count).map_while(variable).collect()
}

fn is_true(value: &str) -> bool {
    !["", "0", "false", "no", "off"].contains(&&*value.to_ascii_lowercase())
}

/// Git's own limit.
const INCLUDE_DEPTH: usize = 10;
