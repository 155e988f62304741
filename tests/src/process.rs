//! Background processes that never outlive the test program, and ports for them.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, Mutex};
use std::{env, thread};

use rustix::process::{Pid, Signal, getuid, kill_process};
use tempfile::NamedTempFile;

use crate::eventually;

const LOG_LINES_ON_FAILURE: usize = 60;

/// Cleans up after statics and killed tests, which run no destructors: a shell waits for the end of its input,
/// which comes when this program ends, however it ends.
struct Reaper {
    group: i32,
    scratch: PathBuf,
    _helpers: [Child; 2],
}

static REAPER: LazyLock<Reaper> = LazyLock::new(|| {
    let scratch = tempfile::Builder::new().prefix("davit-test-").tempdir().unwrap().keep();
    let waiting = |command: &mut Command| {
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn().unwrap()
    };
    let leader = waiting(&mut Command::new("cat"));
    let group = i32::try_from(leader.id()).unwrap();
    let script = format!("read -r _; kill -s KILL -- -{group}; sleep 1; rm -rf \"$0\"");
    let shell = waiting(Command::new("sh").args(["-c", &script]).arg(&scratch));
    Reaper { group, scratch, _helpers: [leader, shell] }
});

pub(crate) fn scratch_root() -> &'static Path {
    &REAPER.scratch
}

/// A loopback port that stays reserved against other test programs until this one ends.
pub fn free_port() -> u16 {
    static RESERVED: Mutex<Vec<File>> = Mutex::new(Vec::new());
    let locks = env::temp_dir().join(format!("davit-test-ports-{}", getuid().as_raw()));
    fs::create_dir_all(&locks).unwrap();
    // Below the range from which the kernel picks the ports of outgoing connections.
    let free = (20_000..32_000).find(|port| {
        let lock = File::create(locks.join(port.to_string())).unwrap();
        let is_free = lock.try_lock().is_ok() && TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok();
        if is_free {
            RESERVED.lock().unwrap().push(lock);
        }
        is_free
    });
    free.expect("no free loopback port")
}

/// A background process, killed on drop. Its output goes to a log, whose end a failing test prints.
pub struct Process {
    name: String,
    child: Mutex<Child>,
    log: NamedTempFile,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let name = Path::new(command.get_program()).file_name().unwrap().to_string_lossy().into_owned();
        let log = tempfile::Builder::new().prefix(&name).append(true).tempfile_in(scratch_root()).unwrap();
        let output = || log.as_file().try_clone().unwrap();
        let child = command.stdin(Stdio::null()).stdout(output()).stderr(output()).process_group(REAPER.group).spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Self { name, child: Mutex::new(child), log }
    }

    pub fn id(&self) -> u32 {
        self.child.lock().unwrap().id()
    }

    /// All that it has written so far, to either stream.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log.path()).unwrap_or_default()).into_owned()
    }

    #[track_caller]
    pub fn await_log(&self, text: &str) {
        self.await_ready(&format!("logs {text:?}"), || self.log().contains(text));
    }

    /// Waits for `ready`, and fails at once if the process ends first.
    #[track_caller]
    pub fn await_ready(&self, what: &str, mut ready: impl FnMut() -> bool) {
        eventually(&format!("{} {what}", self.name), || {
            let ended = self.exit_status();
            let is_ready = ready();
            assert!(is_ready || ended.is_none(), "{} ended ({ended:?}) before it {what}", self.name);
            is_ready
        });
    }

    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.child.lock().unwrap().try_wait().unwrap()
    }

    #[track_caller]
    pub fn await_exit(&self) -> ExitStatus {
        eventually(&format!("{} ends", self.name), || self.exit_status())
    }

    /// `kill -9`.
    pub fn kill(&self) {
        let mut child = self.child.lock().unwrap();
        child.kill().unwrap();
        child.wait().unwrap();
    }

    /// SIGTERM, and waits for the end.
    pub fn terminate(&self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.await_exit()
    }

    /// Ctrl-C, and waits for the end.
    pub fn interrupt(&self) -> ExitStatus {
        self.signal(Signal::INT);
        self.await_exit()
    }

    pub fn pause(&self) {
        self.signal(Signal::STOP);
    }

    pub fn resume(&self) {
        self.signal(Signal::CONT);
    }

    fn signal(&self, signal: Signal) {
        assert_eq!(self.exit_status(), None, "{} has already ended", self.name);
        kill_process(Pid::from_child(&self.child.lock().unwrap()), signal).unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let ended = self.exit_status().is_some();
        self.kill();
        // The control plane's own chatter would bury the program's.
        let is_noise = (self.name.starts_with("kube") || self.name == "etcd") && !ended;
        if thread::panicking() && !is_noise {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            let end = lines[lines.len().saturating_sub(LOG_LINES_ON_FAILURE)..].join("\n");
            eprintln!("---- the end of the log of {} ----\n{end}", self.name);
        }
    }
}
