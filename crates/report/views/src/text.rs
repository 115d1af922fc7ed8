//! Shows a document on a terminal, or as plain text.

mod screen;

use anstyle::{AnsiColor, Style};

use super::document::{Block, Document, Entry, Fact, Table, Tone};
use super::names::truncate_text;
pub use screen::Screen;
use screen::{Lines, width_of};

const PLAIN: Style = Style::new();
const STRONG: Style = Style::new().bold();
const FAINT: Style = Style::new().dimmed();
const PLACE: Style = AnsiColor::Cyan.on_default();

const GAP: usize = 3;
const FACT_INDENT: usize = 4;
const LABEL_WIDTH: usize = 13;
/// Places longer than this do not push the other lines' code to the right.
const ALIGNED_SUBJECT: usize = 52;
/// A table's prose moves under its row rather than fit into less.
const NARROWEST_PROSE: usize = 24;

/// Wraps the document to the screen's width, in colour if the screen has it.
pub fn render_text(document: &Document, screen: Screen) -> String {
    let mut lines = Lines::new(screen);
    for (position, block) in document.iter().enumerate() {
        if position > 0 && !matches!(document[position - 1], Block::Heading(_)) {
            lines.end_line();
        }
        match block {
            Block::Verdict { word, tone, figures, sentences } => {
                let indent =
                    write_headline(&mut lines, word, *tone, figures, word.len() + 2).min(lines.width() / 4);
                sentences.iter().for_each(|sentence| lines.write_paragraph(indent, sentence, PLAIN));
            }
            Block::Heading(heading) => lines.write_paragraph(0, heading, STRONG),
            Block::Sentences(sentences) => {
                sentences.iter().for_each(|text| lines.write_paragraph(0, text, PLAIN))
            }
            Block::Entry(shown) => write_entry(&mut lines, shown),
            Block::Table(shown) => write_table(&mut lines, shown),
        }
    }
    lines.finish()
}

/// Returns the column where the figures begin.
fn write_headline(lines: &mut Lines, tag: &str, tone: Tone, figures: &[String], column: usize) -> usize {
    let colour = match tone {
        Tone::Good => AnsiColor::Green.on_default(),
        Tone::Bad => AnsiColor::Red.on_default(),
        Tone::Unsure => AnsiColor::Yellow.on_default(),
        Tone::Plain => PLAIN,
    };
    lines.write_at(0, 0, tag, colour.bold());
    for (position, figure) in figures.iter().filter(|figure| !figure.is_empty()).enumerate() {
        let (start, style) = if position == 0 { (column, STRONG) } else { (lines.column() + GAP, PLAIN) };
        lines.write_at(start, column, figure, style);
    }
    lines.end_line();
    column
}

fn write_entry(lines: &mut Lines, entry: &Entry) {
    write_headline(lines, &entry.tag, entry.tone, &entry.figures, FACT_INDENT.max(entry.tag.len() + 2));
    let indent = FACT_INDENT + LABEL_WIDTH;
    let has_detail = |fact: &&Fact| !(fact.code.is_empty() && fact.remark.is_empty());
    let subjects = entry.facts.iter().filter(has_detail).map(|fact| width_of(&fact.subject));
    let aligned = indent + subjects.filter(|&width| width <= ALIGNED_SUBJECT).max().unwrap_or(0) + GAP;
    for fact in &entry.facts {
        lines.write_at(FACT_INDENT, 0, &fact.label, FAINT);
        lines.write_at(indent, indent, &fact.subject, PLACE);
        let code = truncate_text(&fact.code, lines.width() - indent - 2);
        for detail in [&code, &fact.remark] {
            let after = lines.column() + GAP;
            if lines.column() < indent {
                lines.write_at(indent, indent, detail, PLAIN);
            } else if aligned.max(after) + width_of(detail) <= lines.width() {
                lines.write_at(aligned.max(after), indent, detail, PLAIN);
            } else {
                lines.write_at(after, indent + 2, detail, PLAIN);
            }
        }
        lines.end_line();
    }
}

/// Leaves out the columns of figures that do not fit.
fn write_table(lines: &mut Lines, table: &Table) {
    let all_rows = || [&table.header].into_iter().chain(&table.rows);
    let mut edge = 0;
    let right_edges: Vec<usize> = (0..table.figure_columns())
        .map(|column| {
            edge += 2 + all_rows().map(|row| width_of(&row[column])).max().unwrap_or(0);
            edge
        })
        .take_while(|&edge| edge <= lines.width())
        .collect();
    let prose_column = right_edges.last().unwrap_or(&0) + 2;
    for (position, row) in all_rows().enumerate() {
        let style = if position == 0 { FAINT } else { PLAIN };
        for (cell, edge) in row.iter().zip(&right_edges) {
            lines.write_at(edge - width_of(cell), 0, cell, style);
        }
        if let Some(prose) = row.get(table.figure_columns()) {
            let indent =
                if prose_column + NARROWEST_PROSE <= lines.width() { prose_column } else { FACT_INDENT };
            lines.write_at(prose_column, indent, prose, style);
        }
        lines.end_line();
    }
}
