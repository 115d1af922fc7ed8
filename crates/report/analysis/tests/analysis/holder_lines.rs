//! The search of the source code for a holder's lines, on texts that are awkward to get from a real job.

use leakscan_analysis::{Analysis, Frame, Options};
use leakscan_trace::{Cell, Holder, HolderState, Record};

use crate::recording::*;

/// The lines that add to and define a holder with that path, where every file has that text.
fn lines_in(mut job: Recording, text: &str, frames: &[&str], path: &str) -> [Option<Frame>; 2] {
    let site = job.site(frames);
    job.epochs(6, |job, _| job.change(ROOT, site, MIB));
    let state = Some(HolderState::Reachable);
    job.trace.add(Record::Holder(Holder { site, state, path: Some(path.into()), ..Holder::default() }));
    let options = Options::default();
    let mut analysis = Analysis::new(&options);
    analysis.add(&job.finish()).unwrap();
    let holder =
        analysis.finish_with_sources(&|_, _| Some(text.to_owned())).findings.remove(0).holder.unwrap();
    [holder.added_at, holder.defined_at]
}

fn numbers_in(text: &str, frames: &[&str], path: &str) -> [Option<u32>; 2] {
    lines_in(Recording::new(), text, frames, path).map(|frame| frame?.line)
}

const NESTED: &str = "class Model:
    def fit(self):
        log = []
        batch = load('''
        log.append(batch)''') \\
            + 1
        log.append(batch); return log
def fit():
    log = []
    log.extend(Model().fit())
";

#[test]
fn two_running_functions_of_one_name_leave_it_open_whose_variable_it_is() {
    let path = "fit.<locals>.log";
    assert_eq!(numbers_in(NESTED, &["a.py:5 fit"], path), [Some(7), Some(3)]);
    assert_eq!(numbers_in(NESTED, &["a.py:10 fit", "a.py:5 fit"], path), [None, None]);
}

#[test]
fn a_text_that_is_not_what_ran_gives_no_line() {
    assert_eq!(numbers_in(NESTED, &["a.py:5 evaluate"], "fit.<locals>.log"), [None, None]);
    assert_eq!(numbers_in(NESTED, &["a.py:500 fit"], "fit.<locals>.log"), [None, None]);
}

#[test]
fn a_cell_is_searched_in_the_text_that_the_trace_has() {
    let mut job = Recording::new();
    let source = "%env A=it's\nscores = run()\nresults.append(scores)".to_owned();
    job.trace.add(Record::Cell(Cell {
        process: ROOT,
        file: "/tmp/1.py".into(),
        number: 4,
        id: String::new(),
        source,
    }));
    let added = lines_in(job, "", &["/tmp/1.py:2 <module>"], "results")[0].clone().unwrap();
    assert_eq!((added.file.unwrap(), added.line), ("Cell In[4]".into(), Some(3)));
    assert_eq!(added.source.unwrap(), "results.append(scores)");
}

#[test]
fn any_text_can_be_searched() {
    let words: Vec<&str> =
        "log x self def class for in as global . append ( ) [ ] { } = += : ; , ' \"\"\" \\ # é → \n \n\t"
            .split(' ')
            .collect();
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..300 {
        let text: Vec<&str> = (0..60).map(|_| words[random.usize(..words.len())]).collect();
        let text = text.join(["", " "][random.usize(..2)]);
        for line in numbers_in(&text, &["a.py:1 <module>", "a.py:2 <module>"], "log").into_iter().flatten() {
            assert!(line as usize <= text.lines().count() && text.contains("log"), "{text}");
        }
    }
}
