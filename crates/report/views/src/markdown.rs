//! Shows a document as GitHub-flavoured Markdown.

use super::document::{Block, Document, Entry, Fact, Table};
use super::escape::{as_markdown_code, for_markdown};

/// Escapes all of the document's text, so that none of it becomes markup.
pub fn render_markdown(document: &Document) -> String {
    let blocks = document.iter().map(|block| match block {
        Block::Verdict { word, figures, sentences, .. } => {
            let paragraphs =
                [format!("## leakscan: {word}"), join_figures(figures), join_sentences(sentences)];
            paragraphs.into_iter().filter(|paragraph| !paragraph.is_empty()).collect::<Vec<_>>().join("\n\n")
        }
        Block::Heading(heading) => format!("### {}", for_markdown(heading)),
        Block::Sentences(sentences) => join_sentences(sentences),
        Block::Entry(shown) => render_entry(shown),
        Block::Table(shown) => render_table(shown),
    });
    blocks.collect::<Vec<_>>().join("\n\n") + "\n"
}

fn join_figures(figures: &[String]) -> String {
    let shown = figures.iter().filter(|figure| !figure.is_empty()).map(|figure| for_markdown(figure));
    shown.collect::<Vec<_>>().join(" · ")
}

/// Two spaces at the end of a line keep it apart from the next.
fn join_sentences(sentences: &[String]) -> String {
    sentences.iter().map(|sentence| for_markdown(sentence)).collect::<Vec<_>>().join("  \n")
}

fn render_entry(entry: &Entry) -> String {
    // GitHub would link `#1` to an issue.
    let tag =
        entry.tag.strip_prefix('#').map_or_else(|| for_markdown(&entry.tag), |number| format!("{number}."));
    let facts: String = entry.facts.iter().map(render_fact).collect();
    format!("**{tag}** {}\n{facts}", join_figures(&entry.figures)).trim_end().to_owned()
}

fn render_fact(fact: &Fact) -> String {
    let parts = [as_markdown_code(&fact.subject), as_markdown_code(&fact.code), for_markdown(&fact.remark)];
    let shown = parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" · ");
    if fact.label.is_empty() {
        format!("\n  - {shown}")
    } else {
        format!("\n- {}: {shown}", for_markdown(&fact.label))
    }
}

fn render_table(table: &Table) -> String {
    let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let escaped = |row: &Vec<String>| line(row.iter().map(|cell| for_markdown(cell)).collect());
    let alignment = |column| if column < table.figure_columns() { "--:" } else { ":--" }.to_owned();
    let head = [escaped(&table.header), line((0..table.header.len()).map(alignment).collect())];
    head.into_iter().chain(table.rows.iter().map(escaped)).collect::<Vec<_>>().join("\n")
}
