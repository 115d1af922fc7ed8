//! All of a page's stacks as one tree. In ML code a stack's frames take about 30 kB as JSON, and most of
//! them are shared.

use std::collections::HashMap;

use leakscan_analysis::{Frame, Language, Role};
use serde::Serialize;

use crate::names;

/// Positions in [`CallTree::frames`] and [`CallTree::nodes`].
type FrameIndex = usize;
pub type NodeIndex = usize;

#[derive(Default, Serialize)]
pub struct CallTree<'a> {
    frames: Vec<PageFrame<'a>>,
    /// Each is its caller and its frame.
    nodes: Vec<(Option<NodeIndex>, FrameIndex)>,
    #[serde(skip)]
    frame_ids: HashMap<&'a Frame, FrameIndex>,
    #[serde(skip)]
    node_ids: HashMap<(Option<NodeIndex>, FrameIndex), NodeIndex>,
}

#[derive(Serialize)]
struct PageFrame<'a> {
    short: String,
    function: &'a str,
    /// Its file and line, else its library.
    place: String,
    language: Language,
    role: Role,
}

impl<'a> CallTree<'a> {
    /// The node of the first frame, which is the innermost. None if there are no frames.
    pub fn intern_stack(&mut self, frames: &'a [Frame]) -> Option<NodeIndex> {
        frames.iter().rev().fold(None, |caller, frame| {
            let node = (caller, self.intern_frame(frame));
            Some(*self.node_ids.entry(node).or_insert_with(|| {
                self.nodes.push(node);
                self.nodes.len() - 1
            }))
        })
    }

    fn intern_frame(&mut self, frame: &'a Frame) -> FrameIndex {
        *self.frame_ids.entry(frame).or_insert_with(|| {
            self.frames.push(PageFrame {
                short: names::function_name(frame),
                function: &frame.function,
                place: full_place(frame),
                language: frame.language,
                role: frame.role,
            });
            self.frames.len() - 1
        })
    }
}

pub fn full_place(frame: &Frame) -> String {
    match (&frame.file, frame.line) {
        (Some(file), Some(line)) => format!("{file}:{line}"),
        (Some(file), None) => file.clone(),
        (None, _) => frame.module.clone().unwrap_or_default(),
    }
}
