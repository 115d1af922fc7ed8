//! Figures as people read them.

use leakscan_analysis::{Row, Work};

const UNITS: [&str; 6] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const SPARKLINE_BARS: usize = 12;

/// A number of bytes to three digits, such as `13.5 MiB`.
pub fn format_size(bytes: i64) -> String {
    format_fractional_size(bytes as f64)
}

/// The same for a mean, which may be less than one byte.
pub fn format_fractional_size(bytes: f64) -> String {
    let (mut value, mut unit) = (bytes, 0);
    while value.abs() >= 1023.5 && unit + 1 < UNITS.len() {
        value /= 1024.0;
        unit += 1;
    }
    format!("{} {}", format_number(value), UNITS[unit])
}

/// A change in bytes, such as `+13.5 MiB`.
pub fn format_change(bytes: i64) -> String {
    format!("{}{}", if bytes > 0 { "+" } else { "" }, format_size(bytes))
}

/// `269 → 416 MiB`, with both units where they differ.
pub fn format_range(from: i64, to: i64) -> String {
    let (from, to) = (format_size(from), format_size(to));
    match from.split_once(' ') {
        Some((value, unit)) if to.split(' ').next_back() == Some(unit) => format!("{value} → {to}"),
        _ => format!("{from} → {to}"),
    }
}

/// To three digits, or whole from 100 on, without trailing zeros.
pub fn format_number(value: f64) -> String {
    let decimals = [100.0, 10.0].iter().filter(|&&bound| value.abs() < bound).count();
    let scale = 10f64.powi(decimals as i32);
    ((value * scale).round() / scale).to_string()
}

/// Such as `12 ms` or `2.5 h`.
pub fn format_duration(seconds: f64) -> String {
    let (value, unit) = match seconds {
        ..1.0 => (seconds * 1000.0, "ms"),
        ..120.0 => (seconds, "s"),
        ..7200.0 => (seconds / 60.0, "min"),
        ..172_800.0 => (seconds / 3600.0, "h"),
        _ => (seconds / 86_400.0, "days"),
    };
    format!("{} {unit}", format_number(value))
}

/// `1 epoch`, `2 epochs`, `3 processes`.
pub fn count_with_noun(count: impl ToString, noun: &str) -> String {
    match count.to_string() {
        one if one == "1" => format!("1 {noun}"),
        many => format!("{many} {}", plural_of(noun)),
    }
}

fn plural_of(noun: &str) -> String {
    match noun.strip_suffix('y').filter(|stem| !stem.ends_with(['a', 'e', 'o', 'u'])) {
        Some(stem) => format!("{stem}ies"),
        None if ["ss", "x", "tch", "sh"].iter().any(|end| noun.ends_with(end)) => format!("{noun}es"),
        // A job may have named its unit in the plural.
        None if noun.ends_with('s') => noun.to_owned(),
        None => format!("{noun}s"),
    }
}

/// `rank 1`, or `ranks 0, 2 to 5 and 9`. A long list ends with a count of the rest.
pub fn numbered(noun: &str, mut numbers: Vec<u32>) -> String {
    const RUNS_SHOWN: usize = 6;
    numbers.sort_unstable();
    numbers.dedup();
    let runs = numbers.chunk_by(|a, b| a + 1 == *b);
    let runs: Vec<&[u32]> =
        runs.flat_map(|run| run.chunks(if run.len() > 2 { run.len() } else { 1 })).collect();
    let (shown, rest) = runs.split_at(runs.len().min(RUNS_SHOWN));
    let in_words = |run: &&[u32]| match run {
        [first, .., last] => format!("{first} to {last}"),
        _ => run[0].to_string(),
    };
    let mut parts: Vec<String> = shown.iter().map(in_words).collect();
    parts.extend((!rest.is_empty()).then(|| format!("{} more", rest.concat().len())));
    let noun = if numbers.len() == 1 { noun.to_owned() } else { plural_of(noun) };
    match parts.split_last() {
        Some((last, earlier @ [_, ..])) => format!("{noun} {} and {last}", earlier.join(", ")),
        _ => format!("{noun} {}", parts.concat()),
    }
}

/// `14,000`.
pub fn format_count(count: u64) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", format_count(count / 1000), count % 1000),
    }
}

/// `1,200 requests`.
pub fn format_work(work: &Work) -> String {
    count_with_noun(format_count(work.count), &work.unit)
}

/// At most `count` positions below `length`, evenly spaced, with the first and the last.
pub fn evenly_spaced(length: usize, count: usize) -> impl Iterator<Item = usize> {
    let count = count.min(length);
    (0..count).map(move |step| step * (length - 1) / (count - 1).max(1))
}

/// The shape of a curve in a few characters. They are evenly spaced in epochs, which the rows need not be.
pub fn sparkline(curve: &[i64], rows: &[Row]) -> String {
    let (first, last) = (rows.first().map_or(0, |row| row.epoch), rows.last().map_or(0, |row| row.epoch));
    let epochs = evenly_spaced(last.saturating_sub(first) as usize + 1, SPARKLINE_BARS.min(curve.len()));
    let row_at = |offset: usize| rows.partition_point(|row| row.epoch < first + offset as u64);
    let low = curve.iter().min().map_or(0.0, |&low| low as f64);
    let range = curve.iter().max().map_or(0.0, |&high| high as f64 - low).max(1.0);
    let bar = |value: i64| BARS[((value as f64 - low) / range * (BARS.len() - 1) as f64).round() as usize];
    epochs.filter_map(|offset| curve.get(row_at(offset)).copied().map(bar)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_have_three_digits() {
        let shown = [0, 1000, 1024, 14_155_776, (1 << 20) - 1, -1536, i64::MIN].map(format_size);
        assert_eq!(shown, ["0 B", "1000 B", "1 KiB", "13.5 MiB", "1 MiB", "-1.5 KiB", "-8192 PiB"]);
        assert_eq!(format_range(269 << 20, 416 << 20), "269 → 416 MiB");
        assert_eq!(format_range(900 << 20, 2 << 30), "900 MiB → 2 GiB");
    }

    #[test]
    fn work_is_counted_in_the_jobs_own_word() {
        let counted = |count, unit: &str| format_work(&Work { unit: unit.into(), count, per_epoch: 1.0 });
        let shown =
            [counted(1, "cell"), counted(1_002_030, "batch"), counted(2, "query"), counted(2, "rows")];
        assert_eq!(shown, ["1 cell", "1,002,030 batches", "2 queries", "2 rows"]);
    }

    #[test]
    fn numbers_in_a_row_are_a_range() {
        assert_eq!(numbered("rank", vec![1, 1]), "rank 1");
        assert_eq!(numbered("rank", vec![9, 0, 2, 3, 4, 5, 10]), "ranks 0, 2 to 5, 9 and 10");
        assert_eq!(numbered("rank", (0..20).step_by(2).collect()), "ranks 0, 2, 4, 6, 8, 10 and 4 more");
    }

    fn rows_at(epochs: impl Iterator<Item = u64>) -> Vec<Row> {
        epochs.map(|epoch| Row { epoch, ..Row::default() }).collect()
    }

    #[test]
    fn steady_growth_looks_steady_where_rows_are_missing() {
        let rows = rows_at((0..550).chain((550..=1100).step_by(50)));
        let curve: Vec<i64> = rows.iter().map(|row| row.epoch as i64).collect();
        assert_eq!(sparkline(&curve, &rows), "▁▂▂▃▄▄▅▅▆▇▇█");
    }

    #[test]
    fn a_sparkline_spans_its_curve() {
        let of_each_epoch = |curve: &[i64]| sparkline(curve, &rows_at(1..=curve.len() as u64));
        assert_eq!(of_each_epoch(&[10, 11, 12, 13, 14, 15, 16, 17]), "▁▂▃▄▅▆▇█");
        assert_eq!(of_each_epoch(&[5, 5]), "▁▁");
        assert_eq!(of_each_epoch(&[i64::MIN, i64::MAX]), "▁█");
        assert_eq!(of_each_epoch(&[]), "");
        assert_eq!(evenly_spaced(100, 3).collect::<Vec<_>>(), [0, 49, 99]);
    }
}
