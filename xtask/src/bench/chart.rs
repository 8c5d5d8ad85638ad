//! A bar chart, as SVG.

use super::report::number;

const COLOURS: [&str; 4] = ["#0b7285", "#868e96", "#adb5bd", "#ced4da"];
const LINE: usize = 18;
const LEFT: f64 = 80.0;
const LONGEST: f64 = 480.0;

/// Draws groups of bars, one bar for each of `names`. Each group has its own scale.
pub fn bars(names: &[&str], groups: &[(&str, Vec<f64>)]) -> String {
    let mut shapes = Vec::new();
    let mut y = 0;
    for (title, values) in groups {
        y += LINE * 3 / 2;
        shapes.push(format!(
            r#"<text x="10" y="{y}" font-weight="bold">{title}</text>"#
        ));
        let largest = values.iter().copied().fold(0.0, f64::max);
        for ((name, value), colour) in names.iter().zip(values).zip(COLOURS.iter().cycle()) {
            y += LINE;
            let top = y - 12;
            let width = value / largest * LONGEST;
            shapes.push(format!(r#"<text x="10" y="{y}">{name}</text>"#));
            shapes.push(format!(
                r#"<rect x="{LEFT}" y="{top}" width="{width:.0}" height="14" fill="{colour}"/>"#
            ));
            shapes.push(format!(
                r#"<text x="{:.0}" y="{y}">{}</text>"#,
                LEFT + width + 6.0,
                number(*value)
            ));
        }
    }
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="630" height="{}" font-family="sans-serif" font-size="13">
<rect width="100%" height="100%" fill="white"/>
{}
</svg>
"#,
        y + LINE,
        shapes.join("\n")
    )
}
