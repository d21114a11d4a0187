//! The node's standard error. A pager or a paused terminal may stop reading it, and must not stop the node.

use std::{
    io::{self, Write},
    sync::mpsc::{self, Receiver, Sender},
    time::Duration,
};

pub(super) struct Console {
    lines: Sender<String>,
    written: Receiver<()>,
    unwritten: usize,
}

impl Console {
    pub(super) fn start() -> Self {
        let ((lines, queue), (report, written)) = (mpsc::channel::<String>(), mpsc::channel());
        std::thread::spawn(move || {
            for line in queue {
                let _ = io::stderr().write_all(line.as_bytes());
                let _ = report.send(());
            }
        });
        Self { lines, written, unwritten: 0 }
    }

    /// While the reader keeps up this waits for the write, so that no line is lost when the process ends.
    pub(super) fn write(&mut self, line: String) {
        self.unwritten -= self.written.try_iter().count();
        if self.unwritten >= BACKLOG || self.lines.send(line).is_err() {
            return;
        }
        let is_written = self.unwritten == 0 && self.written.recv_timeout(PATIENCE).is_ok();
        if !is_written {
            self.unwritten += 1;
        }
    }
}

const PATIENCE: Duration = Duration::from_millis(100);
/// Lines beyond these are only in the log's file.
const BACKLOG: usize = 1024;
