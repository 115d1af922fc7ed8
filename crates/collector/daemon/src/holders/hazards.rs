//! Decides whether a process can be copied without harm to the job.

use super::Occasion;
use crate::system::cloning::CloneFacts;
use crate::system::headroom::Headroom;

/// What a scan's tables take at most, unless the process has several million objects.
const USUAL_TABLE_BYTES: u64 = 256 << 20;
/// Those of about 4 GiB in small pages, which take about a tenth of a second to copy.
const MAX_UNASKED_PAGE_TABLES: u64 = 8 << 20;

/// What is known of a process and its machine.
#[derive(Clone, Copy)]
pub struct Situation {
    pub process: CloneFacts,
    /// Less what other looks may need.
    pub headroom: Option<Headroom>,
    pub has_cuda_memory: bool,
    pub kernel_keeps_pinned_pages: bool,
    /// Whether a scheduler may judge the job by the sum of its processes' sizes, in which a copy counts in full.
    pub may_be_summed: bool,
}

pub fn mebibytes(bytes: u64) -> String {
    format!("{} MiB", bytes.div_ceil(1 << 20))
}

impl Situation {
    /// The memory that a look should be given. One that nobody asked for must fit even if the job rewrites all
    /// its pages.
    pub fn memory_needed(&self, occasion: Occasion) -> u64 {
        let CloneFacts { anonymous, page_tables, pinned, .. } = self.process;
        let rewritten = if occasion == Occasion::Growth { anonymous } else { 0 };
        page_tables + pinned + (anonymous / 4).min(USUAL_TABLE_BYTES) + rewritten
    }

    /// Why there is no room for a look.
    pub fn memory_hazard(&self, occasion: Occasion) -> Option<String> {
        let room = self.headroom?;
        let needed = self.memory_needed(occasion) + room.reserve();
        (room.free < needed).then(|| {
            let (free, limit, needed) = (mebibytes(room.free), mebibytes(room.limit), mebibytes(needed));
            format!("the job is within {free} of its memory limit of {limit}, and a look wants {needed} to be free")
        })
    }

    /// Why the process must not be asked to copy itself, even if there is room.
    pub fn copy_hazard(&self, occasion: Occasion) -> Option<&'static str> {
        let (process, is_unasked) = (self.process, occasion == Occasion::Growth);
        let may_have_pinned = process.pinned > 0 || self.has_cuda_memory;
        let hazards = [
            (process.has_own_filter, "the process has a seccomp filter, which may forbid it to copy itself"),
            (process.has_new_namespace, "the process has made a PID namespace for its children"),
            (
                !self.kernel_keeps_pinned_pages && may_have_pinned,
                "the process has pinned memory, which a copy could corrupt before Linux 5.12",
            ),
            (
                is_unasked && !self.kernel_keeps_pinned_pages,
                "before Linux 5.12 it looks only if you use --holders or `leakscan holders`",
            ),
            (
                is_unasked && self.may_be_summed,
                "the job's scheduler may count a copy's memory twice, so it takes --holders or `leakscan holders`",
            ),
            (
                is_unasked && (process.page_tables > MAX_UNASKED_PAGE_TABLES || process.pinned > 0),
                "copying this process would pause it for long, so it takes --holders or `leakscan holders`",
            ),
        ];
        hazards.into_iter().find_map(|(applies, reason)| applies.then_some(reason))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GIB: u64 = 1 << 30;

    fn job(anonymous: u64, free: u64) -> Situation {
        Situation {
            process: CloneFacts { anonymous, page_tables: anonymous / 512, ..CloneFacts::default() },
            headroom: Some(Headroom { free, limit: anonymous + free }),
            has_cuda_memory: false,
            kernel_keeps_pinned_pages: true,
            may_be_summed: false,
        }
    }

    #[test]
    fn an_unasked_look_needs_room_for_a_whole_copy_and_a_short_pause() {
        assert_eq!(job(2 * GIB, GIB).memory_hazard(Occasion::Flag), None);
        assert!(job(2 * GIB, GIB).memory_hazard(Occasion::Growth).is_some());
        assert!(job(2 * GIB, GIB / 8).memory_hazard(Occasion::Request).unwrap().contains("within 128 MiB"));
        assert_eq!(job(2 * GIB, 99 * GIB).copy_hazard(Occasion::Growth), None);
        assert!(job(30 * GIB, 99 * GIB).copy_hazard(Occasion::Growth).is_some());
        assert_eq!(job(30 * GIB, 99 * GIB).copy_hazard(Occasion::Request), None);
    }

    #[test]
    fn an_old_kernel_never_copies_a_process_with_pinned_memory() {
        let old = Situation { kernel_keeps_pinned_pages: false, ..job(GIB, 9 * GIB) };
        assert_eq!(old.copy_hazard(Occasion::Request), None);
        assert!(Situation { has_cuda_memory: true, ..old }.copy_hazard(Occasion::Request).is_some());
    }
}
