//! Shows a document as GitHub-flavoured Markdown.

use super::document::{Block, Document, Entry, Fact, Table};
use super::escape::{markdown as text, markdown_code as code};

pub fn render(document: &Document) -> String {
    let blocks = document.iter().map(|block| match block {
        Block::Verdict { word, figures, sentences, .. } => {
            let paragraphs = [format!("## leakscan: {word}"), beside(figures), lines(sentences)];
            paragraphs.into_iter().filter(|paragraph| !paragraph.is_empty()).collect::<Vec<_>>().join("\n\n")
        }
        Block::Heading(heading) => format!("### {}", text(heading)),
        Block::Sentences(sentences) => lines(sentences),
        Block::Entry(shown) => entry(shown),
        Block::Table(shown) => table(shown),
    });
    blocks.collect::<Vec<_>>().join("\n\n") + "\n"
}

fn beside(figures: &[String]) -> String {
    let shown = figures.iter().filter(|figure| !figure.is_empty()).map(|figure| text(figure));
    shown.collect::<Vec<_>>().join(" · ")
}

/// Two spaces at the end of a line keep it apart from the next.
fn lines(sentences: &[String]) -> String {
    sentences.iter().map(|sentence| text(sentence)).collect::<Vec<_>>().join("  \n")
}

fn entry(entry: &Entry) -> String {
    // GitHub would link `#1` to an issue.
    let tag = entry.tag.strip_prefix('#').map_or_else(|| text(&entry.tag), |number| format!("{number}."));
    let facts: String = entry.facts.iter().map(fact).collect();
    format!("**{tag}** {}\n{facts}", beside(&entry.figures)).trim_end().to_owned()
}

fn fact(fact: &Fact) -> String {
    let parts = [code(&fact.subject), code(&fact.code), text(&fact.remark)];
    let shown = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" · ");
    if fact.label.is_empty() { format!("\n  - {shown}") } else { format!("\n- {}: {shown}", fact.label) }
}

fn table(table: &Table) -> String {
    let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let escaped = |row: &Vec<String>| line(row.iter().map(|cell| text(cell)).collect());
    let alignment = |column| if column < table.figure_columns() { "--:" } else { ":--" }.to_owned();
    let head = [escaped(&table.header), line((0..table.header.len()).map(alignment).collect())];
    head.into_iter().chain(table.rows.iter().map(escaped)).collect::<Vec<_>>().join("\n")
}
