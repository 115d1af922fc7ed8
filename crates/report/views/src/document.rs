//! What a page says, apart from how it looks. `pages` writes documents; `text` and `markdown` show
//! them. Every string here is plain text that may hold anything, and each format escapes all of it.

use leakscan_analysis::Frame;

/// A page, ready for [`render_text`](crate::render_text) or [`render_markdown`](crate::render_markdown).
pub type Document = Vec<Block>;

pub enum Block {
    /// The answer in one word, the figures beside it, and sentences beneath.
    Verdict {
        word: String,
        tone: Tone,
        figures: Vec<String>,
        sentences: Vec<String>,
    },
    /// Belongs to the block after it.
    Heading(String),
    /// Sentences, each on a line of its own.
    Sentences(Vec<String>),
    Entry(Entry),
    Table(Table),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Good,
    Bad,
    Unsure,
    Plain,
}

/// One finding, change, snapshot or surviving stack.
pub struct Entry {
    /// Such as `#1` or `fixed`.
    pub tag: String,
    pub tone: Tone,
    /// The first is the one that matters.
    pub figures: Vec<String>,
    pub facts: Vec<Fact>,
}

/// One labelled line of an [`Entry`]. Any part may be empty.
#[derive(Default)]
pub struct Fact {
    pub label: String,
    /// A place or a name.
    pub subject: String,
    /// Source code.
    pub code: String,
    /// Prose.
    pub remark: String,
    /// The frame that `subject` names, for a format with room to show more of it.
    pub frame: Option<Frame>,
}

/// Columns of figures in falling order of interest, and then perhaps one of prose.
pub struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
    pub ends_in_prose: bool,
}

impl Fact {
    pub fn subject(label: impl Into<String>, subject: impl Into<String>) -> Self {
        Self { label: label.into(), subject: subject.into(), ..Self::default() }
    }

    pub fn remark(label: impl Into<String>, remark: impl Into<String>) -> Self {
        Self { label: label.into(), remark: remark.into(), ..Self::default() }
    }
}

impl Table {
    /// The last column of `header` is prose.
    pub fn with_prose(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> Self {
        let header = header.iter().map(|&name| name.to_owned()).collect();
        Self { header, rows: rows.into_iter().collect(), ends_in_prose: true }
    }

    /// How many columns hold figures.
    pub fn figure_columns(&self) -> usize {
        self.header.len() - usize::from(self.ends_in_prose)
    }
}
