//! Processes that are not our children: naming one for good, and learning when it ends.

pub use self::os::{ended, identify, is_visible};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    /// At work, or waiting only for a processor.
    Running,
    /// Waiting for something else.
    Asleep,
    /// By a signal or a debugger.
    Suspended,
}

/// What the process with this number is doing at this moment.
pub fn state(pid: i32) -> Option<State> {
    Some(match os::state_letter(pid)? {
        b'R' => State::Running,
        b'T' | b't' => State::Suspended,
        _ => State::Asleep,
    })
}

/// This process.
pub fn own() -> Option<belfry_domain::work::Process> {
    identify(rustix::process::getpid().as_raw_pid())
}

#[cfg(target_os = "linux")]
mod os {
    use std::{fs, io};

    use belfry_domain::work::Process;
    use rustix::process::{Pid, PidfdFlags, pidfd_open};
    use tokio::io::{Interest, unix::AsyncFd};

    /// The living process with this number.
    pub fn identify(pid: i32) -> Option<Process> {
        let stat = stat(pid)?;
        let mut fields = stat.split_whitespace();
        let started = fields.next().filter(|&state| state != "Z").and(fields.nth(18))?;
        Some(Process { pid, birth: format!("{}{started}", numbering()) })
    }

    /// Whether its number means here what it meant to it. In a sandbox or before a reboot it does not.
    pub fn is_visible(process: &Process) -> bool {
        process.birth.starts_with(&numbering())
    }

    pub async fn ended(process: &Process) -> io::Result<()> {
        let Some(pid) = Pid::from_raw(process.pid.max(0)) else { return Ok(()) };
        // Opened before the check, so that the number cannot be taken again in between.
        let handle = pidfd_open(pid, PidfdFlags::empty());
        if identify(process.pid).as_ref() == Some(process) {
            #[expect(deprecated, reason = "it is sound for a descriptor that it owns")]
            let _ready = AsyncFd::with_interest(handle?, Interest::READABLE)?.readable().await?;
        }
        Ok(())
    }

    pub(super) fn state_letter(pid: i32) -> Option<u8> {
        stat(pid)?.trim_start().bytes().next()
    }

    /// What follows the name, which is in brackets and may hold anything: the state and, 19 fields on, the start time.
    fn stat(pid: i32) -> Option<String> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        Some(str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?.into())
    }

    fn numbering() -> String {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        let namespace = fs::read_link("/proc/self/ns/pid").unwrap_or_default();
        format!("{boot:.8} {} ", namespace.display())
    }
}

#[cfg(not(target_os = "linux"))]
mod os {
    use std::io;

    use belfry_domain::work::Process;
    use rustix::process::{Pid, test_kill_process};

    /// The living process with this number. Its start time is not known here.
    pub fn identify(pid: i32) -> Option<Process> {
        test_kill_process(Pid::from_raw(pid.max(0))?).ok()?;
        Some(Process { pid, birth: String::new() })
    }

    pub fn is_visible(_: &Process) -> bool {
        true
    }

    pub async fn ended(process: &Process) -> io::Result<()> {
        if identify(process.pid).is_none() {
            return Ok(());
        }
        let mut handle = waitpid_any::WaitHandle::open(process.pid)?;
        let (sender, end) = tokio::sync::oneshot::channel();
        // Not one of the runtime's blocking threads, which it would wait for when the node stops.
        std::thread::spawn(move || sender.send(handle.wait()));
        end.await.map_err(io::Error::other)?
    }

    pub(super) fn state_letter(pid: i32) -> Option<u8> {
        let ps =
            std::process::Command::new("/bin/ps").args(["-o", "state=", "-p", &pid.to_string()]).output();
        ps.ok()?.stdout.trim_ascii().first().copied()
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn learns_of_an_end_and_not_before() {
        let mut child = tokio::process::Command::new("sleep").arg("60").kill_on_drop(true).spawn().unwrap();
        let process = identify(child.id().unwrap().cast_signed()).unwrap();
        let mut end = Box::pin(ended(&process));
        assert!(is_visible(&process) && (&mut end).now_or_never().is_none());
        child.kill().await.unwrap();
        end.await.unwrap();
        assert_eq!(identify(process.pid), None);
    }

    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn a_number_taken_again_is_another_process() {
        let mut earlier = own().unwrap();
        earlier.birth.push('0');
        ended(&earlier).now_or_never().unwrap().unwrap();
    }
}
