//! The Python frames of the last stack that was read, so that only those which changed are read again. During
//! imports a stack has hundreds, and all but the innermost few stay as they are.

use leakscan_cpython::{FrameLink, Layout};

const MAX_LINKS: usize = 1024;
/// The chain is searched for a known frame this far. A stack that differs by more is read in full.
const MAX_NEW_LINKS: usize = 32;
const NO_WORDS: u16 = u16::MAX;

/// Valid when zeroed.
pub struct LastFrames {
    /// Changes when equal links may stand for other words.
    context: u64,
    len: usize,
    /// Outermost first.
    links: [FrameLink; MAX_LINKS],
    /// For each link that gave a word, the number of words up to and with that one.
    words: [u16; MAX_LINKS],
}

/// Follows a walk through the links, from the innermost outwards.
pub struct FrameCursor<'a> {
    last: &'a mut LastFrames,
    /// This many of the outermost links are as in the last stack.
    unchanged: usize,
    /// The index of the link that the walk is at.
    at: usize,
}

impl LastFrames {
    pub fn forget(&mut self) {
        self.len = 0;
    }

    /// Brings the links up to date. Without a `context`, nothing is reused.
    ///
    /// # Safety
    /// As for [`Layout::walk_frames`].
    #[inline(always)]
    pub unsafe fn follow_chain(
        &mut self,
        layout: &Layout,
        thread: usize,
        context: Option<u64>,
    ) -> FrameCursor<'_> {
        let mut unchanged = 0;
        if let Some(context) = context {
            // SAFETY: the caller's promise.
            let (new, shared) = unsafe { self.find_shared_links(layout, thread, context) };
            (self.context, self.len, unchanged) = (context, shared + new, shared);
            match self.links.get_mut(shared..self.len).zip(self.words.get_mut(shared..self.len)) {
                Some((links, words)) => {
                    // SAFETY: the caller's promise.
                    links
                        .iter_mut()
                        .rev()
                        .zip(unsafe { layout.frame_links(thread) })
                        .for_each(|(a, b)| *a = b);
                    words.fill(NO_WORDS);
                }
                None => self.forget(),
            }
        } else {
            self.forget();
        }
        FrameCursor { at: self.len, last: self, unchanged }
    }

    /// How many of the chain's inner links are new, and how many outer ones are the last stack's.
    #[inline(always)]
    unsafe fn find_shared_links(&self, layout: &Layout, thread: usize, context: u64) -> (usize, usize) {
        let mut known = self.links.get(..self.len).filter(|_| context == self.context).unwrap_or_default();
        let mut new = 0;
        // SAFETY: the caller's promise.
        for link in unsafe { layout.frame_links(thread) }.take(MAX_LINKS + 1) {
            let mut near = known.iter().rev().take(if new < MAX_NEW_LINKS { MAX_NEW_LINKS } else { 0 });
            if let Some(inner) = near.position(|old| *old == link) {
                let outer = known.get(..known.len() - inner).unwrap_or_default();
                // SAFETY: the last of them is this live frame.
                match unsafe { layout.find_changed_link(outer) } {
                    None => return (new, outer.len()),
                    Some(changed) => known = known.get(..changed).unwrap_or_default(),
                }
            }
            new += 1;
        }
        (new, 0)
    }
}

impl FrameCursor<'_> {
    /// Moves on to that frame. If it and all outside it are unchanged, gives the number of their words.
    #[inline(always)]
    pub fn advance_to(&mut self, frame: usize) -> Option<usize> {
        let outer = self.last.links.get(..self.at).unwrap_or_default();
        let Some(index) = outer.iter().rposition(|link| link.frame == frame) else {
            self.last.forget();
            self.at = 0;
            return None;
        };
        self.at = index;
        let words = *self.last.words.get(index)?;
        (index < self.unchanged && words != NO_WORDS).then_some(words.into())
    }

    /// Notes that the current frame's word comes after this many words that are further in.
    #[inline(always)]
    pub fn note_word(&mut self, inner_words: usize) {
        if let Some(words) = self.last.words.get_mut(self.at) {
            *words = inner_words as u16;
        }
    }

    /// Ends the walk of a stack of that many words. `was_reused` says that it ended at the current frame, which
    /// kept its count. None is for a stack that was cut.
    #[inline(always)]
    pub fn finish(self, all_words: Option<usize>, was_reused: bool) {
        if !was_reused {
            // The walk may have stopped early, at a frame that made no sense.
            self.last.words.iter_mut().take(self.at).for_each(|words| *words = NO_WORDS);
        }
        let first_noted = self.at + usize::from(was_reused);
        match all_words.zip(self.last.words.get_mut(first_noted..self.last.len)) {
            Some((all, noted)) => noted
                .iter_mut()
                .filter(|words| **words != NO_WORDS)
                .for_each(|words| *words = all as u16 - *words),
            None => self.last.forget(),
        }
    }
}
