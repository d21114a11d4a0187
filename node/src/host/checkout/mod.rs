//! The git checkout that a folder is in, and its project.
//!
//! All of it is read from git's and SSH's files. A hook has no time to start those programs, and `ssh -G` runs
//! the commands and DNS queries that its configuration names.

mod address;
mod files;
mod git_config;
mod git_syntax;
mod local_name;
mod ssh_config;
mod written;

use std::path::{Path, PathBuf};

use belfry_domain::projects::{Lineage, Project};

use self::{files::read, git_config::GitConfig};

#[derive(Clone, Debug, PartialEq)]
pub struct Checkout {
    /// The top of this working tree.
    pub root: PathBuf,
    /// `None` when `HEAD` is detached.
    pub branch: Option<String>,
    /// Git's folder for this working tree.
    git_dir: PathBuf,
    /// Git's folder for the repository, which linked worktrees share.
    common_dir: PathBuf,
    /// The name of the main working tree's folder.
    folder_name: String,
}

impl Checkout {
    /// The nearest checkout at or above `folder`.
    pub fn find(folder: &Path) -> Option<Self> {
        let folder = folder.canonicalize().ok()?;
        folder.ancestors().find_map(Self::at)
    }

    /// Named by its remote, such as `github.com/acme/shop`. A repository with none is given a name to keep.
    pub fn project(&self) -> Project {
        let config = GitConfig::read(self);
        let remote = config.remote();
        let mut lineage = Lineage::default();
        let name = match &remote {
            Some(url) => {
                if let Some(local) = local_name::kept(&self.common_dir) {
                    lineage.aliases.insert(local);
                    lineage.inherits.insert(self.folder_name.clone());
                }
                let host_name = |login: &address::Login| ssh_config::host_name(login, config.ssh_command());
                address::project(&config.rewrite(url), host_name)
            }
            None => local_name::give(&self.common_dir, &self.folder_name),
        };
        match written::remote_url(&read(&self.common_dir.join("config")).unwrap_or_default()) {
            Some(url) if Some(&*url) == remote => lineage.aliases.insert(address::normalise(&url)),
            Some(other) => lineage.inherits.insert(address::normalise(&other)),
            None => lineage.inherits.insert(self.folder_name.clone()),
        };
        lineage.aliases.remove(&name);
        lineage.inherits.remove(&name);
        Project { name, lineage }
    }

    fn at(root: &Path) -> Option<Self> {
        // In a linked worktree or a submodule, `.git` is a file that names the real folder.
        let dot_git = root.join(".git");
        let git_dir = match read(&dot_git) {
            Some(pointer) => root.join(pointer.strip_prefix("gitdir:")?.trim()),
            None => dot_git,
        };
        let head = read(&git_dir.join("HEAD"))?;
        let git_dir = git_dir.canonicalize().ok()?;
        let common =
            read(&git_dir.join("commondir")).and_then(|path| git_dir.join(path.trim()).canonicalize().ok());
        let main_root = match &common {
            Some(common) if common.ends_with(".git") => common.parent()?,
            Some(bare) => bare,
            None => root,
        };
        let branch = head.trim().strip_prefix("ref: refs/heads/").filter(|&name| name != REFTABLE_HEAD);
        Some(Self {
            root: root.into(),
            branch: branch.map(String::from),
            folder_name: main_root.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            common_dir: common.unwrap_or_else(|| git_dir.clone()),
            git_dir,
        })
    }
}

/// The placeholder in `HEAD` when git keeps its references in a reftable.
const REFTABLE_HEAD: &str = ".invalid";

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn write(path: PathBuf, text: &str) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    #[test]
    fn a_worktree_has_its_own_branch_and_the_main_repository() {
        let scratch = tempfile::tempdir().unwrap();
        let top = scratch.path().canonicalize().unwrap();
        write(top.join("shop/.git/HEAD"), "0123abcd\n");
        write(top.join("shop/.git/worktrees/fix/HEAD"), "ref: refs/heads/fix/login\n");
        write(top.join("shop/.git/worktrees/fix/commondir"), "../..\n");
        write(top.join("fix/.git"), "gitdir: ../shop/.git/worktrees/fix\n");
        write(top.join("fix/src/main.rs"), "");

        let linked = Checkout::find(&top.join("fix/src")).unwrap();
        assert_eq!((linked.folder_name, linked.branch), ("shop".into(), Some("fix/login".into())));
        assert_eq!((linked.root, linked.common_dir), (top.join("fix"), top.join("shop/.git")));
        assert_eq!(Checkout::find(&top.join("shop")).unwrap().branch, None);
    }
}
