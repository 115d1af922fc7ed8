//! The words that the page shares with the text report, as `script/prose.js` lays them out.

use leakscan_analysis::{Frame, Report};
use serde::Serialize;

use super::call_tree::full_place;
use crate::document::{Block, Document, Fact};
use crate::{names, sources};

/// Lines of source on each side of a frame's own.
const CONTEXT: u32 = 2;
const LONGEST_SOURCE_LINE: usize = 240;

/// Turns the parts of a document into the page's data. All source code passes through here.
#[derive(Clone, Copy)]
pub struct Prose<'a> {
    pub report: &'a Report,
    pub with_source: bool,
}

#[derive(Serialize)]
pub struct PageFact {
    label: String,
    subject: String,
    code: String,
    remark: String,
    /// The subject's whole path.
    place: Option<String>,
    /// The lines around `code`: each one's number and text, and whether it is the frame's own.
    context: Vec<(u32, String, bool)>,
}

/// A heading, and what follows it.
#[derive(Default, Serialize)]
pub struct Section {
    heading: String,
    blocks: Vec<PageBlock>,
}

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
enum PageBlock {
    Sentences { sentences: Vec<String> },
    Entry { figures: Vec<String>, facts: Vec<PageFact> },
    Table { header: Vec<String>, rows: Vec<Vec<String>>, ends_in_prose: bool },
}

impl Prose<'_> {
    pub fn fact(self, fact: Fact) -> PageFact {
        let code = if self.with_source { fact.code.as_str() } else { "" };
        PageFact {
            code: names::truncate_text(code, LONGEST_SOURCE_LINE),
            place: fact.frame.as_ref().map(full_place),
            label: fact.label,
            subject: fact.subject,
            remark: fact.remark,
            context: Vec::new(),
        }
    }

    pub fn facts(self, facts: Vec<Fact>) -> Vec<PageFact> {
        facts.into_iter().map(|fact| self.fact(fact)).collect()
    }

    pub fn fact_with_context(self, fact: Fact) -> PageFact {
        let quoted = fact.frame.as_ref().filter(|_| self.with_source && !fact.code.is_empty());
        PageFact {
            context: quoted.and_then(|frame| lines_around(self.report, frame)).unwrap_or_default(),
            ..self.fact(fact)
        }
    }

    /// Splits a document at its headings.
    pub fn sections(self, document: Document) -> Vec<Section> {
        let mut sections: Vec<Section> = Vec::new();
        for block in document {
            let block = match block {
                Block::Heading(heading) => {
                    sections.push(Section { heading, ..Section::default() });
                    continue;
                }
                Block::Sentences(sentences) if sentences.is_empty() => continue,
                Block::Verdict { sentences, .. } | Block::Sentences(sentences) => {
                    PageBlock::Sentences { sentences }
                }
                Block::Entry(entry) => {
                    PageBlock::Entry { figures: entry.figures, facts: self.facts(entry.facts) }
                }
                Block::Table(table) => PageBlock::Table {
                    header: table.header,
                    rows: table.rows,
                    ends_in_prose: table.ends_in_prose,
                },
            };
            match sections.last_mut() {
                Some(section) => section.blocks.push(block),
                None => sections.push(Section { heading: "Notes".to_owned(), blocks: vec![block] }),
            }
        }
        sections
    }
}

/// Without the indentation that they share. None for a notebook's cell, of which only the one line is known.
fn lines_around(report: &Report, frame: &Frame) -> Option<Vec<(u32, String, bool)>> {
    let line = frame.line.filter(|_| frame.source.is_none())?;
    let text = sources::read_source_file(report, frame)?;
    let lines: Vec<(u32, String)> = ((1..).zip(text.lines()))
        .filter(|(number, _)| line.abs_diff(*number) <= CONTEXT)
        .map(|(number, text)| (number, text.trim_end().replace('\t', "    ")))
        .collect();
    let indentation = |text: &str| text.find(|letter| letter != ' ');
    let shared = lines.iter().filter_map(|(_, text)| indentation(text)).min()?;
    let shown = |text: &str| names::truncate_text(text.get(shared..).unwrap_or(""), LONGEST_SOURCE_LINE);
    Some(lines.iter().map(|(number, text)| (*number, shown(text), *number == line)).collect())
}
