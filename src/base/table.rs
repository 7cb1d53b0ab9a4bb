//! Lays out rows of text in columns that line up.

/// One line for each row, with no line break and no trailing space. Columns are two spaces apart.
///
/// Cells are aligned to the left. To give a column a least width, or to align it to the right, pad its cells first.
pub(crate) fn lines<Row: AsRef<[String]>>(rows: &[Row]) -> Vec<String> {
    let mut widths: Vec<usize> = Vec::new();
    for row in rows {
        let cells = row.as_ref();
        widths.resize(widths.len().max(cells.len()), 0);
        for (width, cell) in widths.iter_mut().zip(cells) {
            *width = cell.chars().count().max(*width);
        }
    }
    let line = |row: &Row| {
        let cells = row.as_ref().iter().zip(&widths);
        let padded: String = cells.map(|(cell, &width)| format!("{cell:width$}  ")).collect();
        padded.trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// The [`lines`] of `rows` as one text, in which each ends with a line break.
pub(crate) fn text<Row: AsRef<[String]>>(rows: &[Row]) -> String {
    lines(rows).into_iter().map(|line| line + "\n").collect()
}
