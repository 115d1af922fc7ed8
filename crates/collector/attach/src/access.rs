//! Tells why the kernel does not let leakscan trace a process. Its own answer is the same for every cause.

use std::fs;

use crate::Refusal;
use crate::status::Status;

const CAP_SYS_PTRACE: u64 = 1 << 19;

#[derive(Clone, Copy)]
struct Facts {
    own_user: u32,
    /// One of the process's user ids that is not that.
    other_user: Option<u32>,
    has_capability: bool,
    yama_scope: u32,
}

/// `thread` is the status of the thread that could not be traced.
pub fn explain_denial(thread: &Status) -> Refusal {
    if let Some(refusal) = find_tracer(thread) {
        return refusal;
    }
    let own = Status::read("self").unwrap_or_default();
    let (own_user, scope) = (own.effective("Uid"), fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope"));
    explain(Facts {
        own_user,
        other_user: thread.numbers("Uid").into_iter().find(|user| *user != own_user),
        has_capability: own.bits("CapEff") & CAP_SYS_PTRACE != 0,
        yama_scope: scope.ok().and_then(|text| text.trim().parse().ok()).unwrap_or(0),
    })
}

pub fn find_tracer(thread: &Status) -> Option<Refusal> {
    let pid = Some(thread.number("TracerPid")).filter(|pid| *pid != 0)?;
    Some(Refusal::Debugged { pid, name: Status::read(pid).unwrap_or_default().text("Name").to_owned() })
}

fn explain(facts: Facts) -> Refusal {
    match facts {
        Facts { yama_scope: 3.., .. } => Refusal::YamaForGood,
        Facts { has_capability: true, .. } => Refusal::Denied,
        // Outside a container root has it.
        Facts { own_user: 0, .. } => Refusal::NoCapability,
        Facts { other_user: Some(user), .. } => Refusal::OtherUser(user),
        Facts { yama_scope: scope @ 1.., .. } => Refusal::Yama(scope),
        _ => Refusal::Denied,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cause_that_is_named_is_one_whose_remedy_would_help() {
        let user = Facts { own_user: 1000, other_user: None, has_capability: false, yama_scope: 1 };
        let root = Facts { own_user: 0, other_user: Some(1000), ..user };
        assert_eq!(explain(user), Refusal::Yama(1));
        assert_eq!(explain(Facts { yama_scope: 0, ..user }), Refusal::Denied);
        assert_eq!(explain(Facts { other_user: Some(33), ..user }), Refusal::OtherUser(33));
        assert_eq!(explain(root), Refusal::NoCapability);
        assert_eq!(explain(Facts { has_capability: true, ..root }), Refusal::Denied);
        assert_eq!(explain(Facts { has_capability: true, yama_scope: 3, ..root }), Refusal::YamaForGood);
    }
}
