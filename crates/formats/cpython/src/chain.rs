//! A thread's frames as bare links, which is enough to tell whether they have changed.

use crate::Layout;
use crate::memory::{is_plausible, read_field};

/// One link of a thread's chain of frames. From 3.12 the chain also has a link for each native call.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct FrameLink {
    /// Where the frame is.
    pub frame: usize,
    /// Stands for its code and instruction, for as long as no code object is destroyed.
    pub position: u64,
}

impl Layout {
    /// The links of a thread's frames, innermost first. A corrupt chain may never end.
    ///
    /// # Safety
    /// As for [`Self::walk_frames`], for as long as the result is used.
    #[inline(always)]
    pub unsafe fn frame_links(&self, thread: usize) -> impl Iterator<Item = FrameLink> {
        // SAFETY: the caller promises a live thread state.
        unsafe {
            self.links_from(match (self.version.minor, read_field(thread, self.thread_frame)) {
                (11 | 12, cframe) if is_plausible(cframe) => read_field(cframe, self.cframe_frame),
                (_, frame) => frame,
            })
        }
    }

    /// The links from that frame outwards.
    ///
    /// # Safety
    /// It is null, or a frame of the calling thread that stays live for as long as the result is used.
    #[inline(always)]
    pub unsafe fn links_from(&self, mut frame: usize) -> impl Iterator<Item = FrameLink> {
        core::iter::from_fn(move || {
            is_plausible(frame).then(|| {
                // SAFETY: a live frame links to a live frame or to null.
                let (link, outer) = unsafe { (self.link_at(frame), read_field(frame, self.frame_previous)) };
                frame = outer;
                link
            })
        })
    }

    /// Compares the chain that begins at the last of `links` with all of them, and gives the index of the
    /// first that differs. It is faster than following the chain, since no load waits for another.
    ///
    /// # Safety
    /// The last link's frame is a live one of the calling thread.
    #[inline(always)]
    pub unsafe fn find_changed_link(&self, links: &[FrameLink]) -> Option<usize> {
        let mut frame = links.last()?.frame;
        for (index, link) in links.iter().enumerate().rev() {
            // SAFETY: it is read only if it is the frame that a live one links to.
            unsafe {
                if link.frame != frame || self.link_at(link.frame).position != link.position {
                    return Some(index);
                }
                frame = read_field(link.frame, self.frame_previous);
            }
        }
        is_plausible(frame).then_some(0)
    }

    #[inline(always)]
    unsafe fn link_at(&self, frame: usize) -> FrameLink {
        // SAFETY: fields of a live frame. The instruction is an index, or from 3.11 a pointer into the code,
        // whose low half will do.
        let (code, instruction): (u64, u32) =
            unsafe { (read_field(frame, self.frame_code), read_field(frame, self.frame_instruction)) };
        FrameLink { frame, position: code.rotate_left(28) ^ u64::from(instruction) }
    }
}
