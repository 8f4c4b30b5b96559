//! Parses the subset of Gherkin that the TCK uses, and expands scenario outlines.

#[derive(Clone, Default)]
pub struct Step {
    /// Without its keyword or final colon.
    pub text: String,
    pub doc_string: String,
    pub table: Vec<Vec<String>>,
}

#[derive(Clone, Default)]
pub struct Scenario {
    pub title: String,
    /// The 1-based row number in the outline's examples.
    pub example: Option<usize>,
    pub steps: Vec<Step>,
}

pub fn parse_scenarios(feature: &str) -> Vec<Scenario> {
    let (mut background, mut scenarios) = (Scenario::default(), Vec::<Scenario>::new());
    let mut lines = feature.lines();
    while let Some(raw) = lines.next() {
        let line = raw.trim();
        let (keyword, rest) = line.split_once(' ').unwrap_or((line, ""));
        let steps = &mut scenarios.last_mut().unwrap_or(&mut background).steps;
        match (keyword, steps.last_mut()) {
            ("Scenario:" | "Scenario", _) => {
                let title = line.split_once(':').map_or("", |(_, title)| title).trim().to_owned();
                scenarios.push(Scenario { title, ..background.clone() });
            }
            ("Given" | "When" | "Then" | "And" | "But", _) => {
                steps.push(Step { text: rest.trim_end_matches([':', '#', ' ']).to_owned(), ..Step::default() });
            }
            ("Examples:", _) => steps.push(Step { text: keyword.to_owned(), ..Step::default() }),
            ("\"\"\"", Some(step)) => {
                let indent = &raw[..raw.len() - raw.trim_start().len()];
                let doc_string = lines.by_ref().take_while(|line| line.trim() != "\"\"\"");
                step.doc_string =
                    doc_string.map(|line| line.strip_prefix(indent).unwrap_or(line)).collect::<Vec<_>>().join("\n");
            }
            (_, Some(step)) if line.starts_with('|') => step.table.push(parse_table_row(line)),
            _ => {}
        }
    }
    scenarios.into_iter().flat_map(expand_outline).collect()
}

fn parse_table_row(line: &str) -> Vec<String> {
    let (mut cells, mut cell, mut chars) = (Vec::new(), String::new(), line[1..].chars().peekable());
    while let Some(c) = chars.next() {
        match c {
            '|' => cells.push(std::mem::take(&mut cell).trim().to_owned()),
            '\\' => cell.push(chars.next_if(|next| matches!(next, '|' | '\\')).unwrap_or('\\')),
            _ => cell.push(c),
        }
    }
    cells
}

fn expand_outline(scenario: Scenario) -> Vec<Scenario> {
    let (examples, steps): (Vec<_>, Vec<_>) = scenario.steps.iter().partition(|step| step.text == "Examples:");
    if examples.is_empty() {
        return vec![scenario];
    }
    let rows = examples.iter().flat_map(|examples| examples.table.iter().skip(1).map(|row| (&examples.table[0], row)));
    let instance = |(number, (names, values)): (usize, (&Vec<String>, &Vec<String>))| {
        let substitute = |text: &String| {
            names.iter().zip(values).fold(text.clone(), |text, (name, value)| text.replace(&format!("<{name}>"), value))
        };
        let substitute_step = |step: &&Step| Step {
            text: substitute(&step.text),
            doc_string: substitute(&step.doc_string),
            table: step.table.iter().map(|row| row.iter().map(substitute).collect()).collect(),
        };
        Scenario {
            title: scenario.title.clone(),
            example: Some(number),
            steps: steps.iter().map(substitute_step).collect(),
        }
    };
    (1..).zip(rows).map(instance).collect()
}
