//! Acts as the job would: as its user, with its files and on its network.

use std::fs::File;
use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context, Result, anyhow};
use nix::sched::{CloneFlags, setns};
use nix::unistd::{self, ForkResult, Gid, Uid};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};

use crate::Process;
use crate::rights::is_foreign;
use crate::status::Status;

const LONGEST_ANSWER: usize = 16 << 10;

/// Calls `action` in a child process that has entered the job's surroundings, and returns what that gives.
///
/// # Safety
/// The calling process has only one thread.
pub unsafe fn run_as_job(
    job: &Process,
    action: impl FnOnce() -> Result<(Vec<u8>, OwnedFd)>,
) -> Result<(Vec<u8>, OwnedFd)> {
    let (own_end, childs_end) =
        net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    // SAFETY: with one thread, the child may do anything.
    let ForkResult::Parent { child } = unsafe { unistd::fork() }.context("cannot start a process")? else {
        let (text, file) = match enter_surroundings(job).and_then(|()| action()) {
            Ok((text, file)) => (text, Some(file)),
            Err(error) => (format!("{error:#}").into_bytes(), None),
        };
        let files: Vec<_> = file.iter().map(AsFd::as_fd).collect();
        let mut rights = SendAncillaryBuffer::new(&mut space);
        rights.push(SendAncillaryMessage::ScmRights(&files));
        let _ = net::sendmsg(&childs_end, &[IoSlice::new(&text)], &mut rights, SendFlags::NOSIGNAL);
        // SAFETY: it ends only the child.
        unsafe { libc::_exit(0) }
    };
    drop(childs_end);
    let (mut text, mut rights) = (vec![0; LONGEST_ANSWER], RecvAncillaryBuffer::new(&mut space));
    let received =
        net::recvmsg(&own_end, &mut [IoSliceMut::new(&mut text)], &mut rights, RecvFlags::CMSG_CLOEXEC);
    let _ = nix::sys::wait::waitpid(child, None);
    text.truncate(received?.bytes);
    let file = rights.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    file.map(|file| (text.clone(), file)).ok_or_else(|| anyhow!("{}", String::from_utf8_lossy(&text)))
}

fn enter_surroundings(job: &Process) -> Result<()> {
    let pid = job.pid();
    let foreign_namespace =
        |link: &str| File::open(format!("/proc/{pid}/{link}")).ok().filter(|_| is_foreign(pid, link));
    let (users, network) = (foreign_namespace("ns/user"), foreign_namespace("ns/net"));
    let root = job.root_folder().map(File::open).transpose().context("cannot open its root folder")?;
    let cannot_enter = "cannot enter its container; run leakscan with sudo, or inside the container";
    // Whoever started a container without being root has all rights inside it.
    if let Some(users) = users.filter(|_| !Uid::effective().is_root()) {
        setns(users, CloneFlags::CLONE_NEWUSER).context(cannot_enter)?;
    }
    // The kernel gives the ids as the reader's namespace numbers them.
    let status = Status::read(pid).context("it has ended")?;
    let (user, group) = (Uid::from_raw(status.effective("Uid")), Gid::from_raw(status.effective("Gid")));
    if let Some(network) = network {
        setns(network, CloneFlags::CLONE_NEWNET).context(cannot_enter)?;
    }
    if let Some(root) = root {
        rustix::process::fchdir(root).and_then(|()| rustix::process::chroot(".")).context(cannot_enter)?;
    }
    if user != Uid::effective() {
        // A container that has only one user forbids this.
        let _ = unistd::setgroups(&[]);
        let changed =
            unistd::setresgid(group, group, group).and_then(|()| unistd::setresuid(user, user, user));
        changed.context("cannot act as its user; run leakscan as that user, or with sudo")?;
    }
    Ok(())
}
