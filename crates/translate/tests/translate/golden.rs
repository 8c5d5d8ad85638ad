//! Each `tests/cases/NAME.yaml` must give `NAME.snap`. To add a case, add a file and run with
//! `INSTA_UPDATE=always`.

use std::path::Path;

use serde_json::Value;
use tombolo_model::Model;
use tombolo_translate::Config;

#[test]
fn manifests_give_the_expected_statuses_and_model() {
    insta::glob!("../cases", "*.yaml", |path| {
        check(path, crate::config(), |model| {
            let mut model = serde_json::to_value(model).unwrap();
            prune(&mut model);
            model
        });
    });
}

#[test]
fn on_kong_manifests_give_the_expected_statuses_and_configuration() {
    insta::glob!("../kong-cases", "*.yaml", |path| {
        let config = Config {
            kong: Some(Default::default()),
            ingress_classes: vec!["kong".into()],
            ..crate::config()
        };
        check(path, config, crate::kong_config);
    });
}

fn check(path: &Path, config: Config, show: impl Fn(&Model) -> Value) {
    let mut translator = crate::translate(config, &std::fs::read_to_string(path).unwrap());
    if translator.config().kong.is_some() {
        let report = tombolo_kong::render(translator.model(), &Default::default()).report();
        translator.observe(|observed| observed.kong = Some(report));
        translator.settle();
    }
    crate::assert_survives_a_round_trip(translator.model());
    let text = format!(
        "{}\n\n{}",
        crate::report(&translator),
        outline(&show(translator.model()), 0)
    );
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path(path.parent().unwrap());
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.remove_snapshot_suffix();
    settings.bind(|| insta::assert_snapshot!(path.file_stem().unwrap().to_str().unwrap(), text));
}

/// Leaves out what is unset, so that a new field of the Model changes no case that does not use it.
fn prune(value: &mut Value) -> bool {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, value| prune(value));
            !fields.is_empty()
        }
        Value::Array(items) => {
            // Certificates as bytes would say nothing to a reader.
            items.retain(|item| {
                item.as_array()
                    .is_none_or(|it| !it.iter().all(Value::is_number))
            });
            for item in items.iter_mut() {
                prune(item);
            }
            !items.is_empty()
        }
        other => !other.is_null() && *other != false,
    }
}

/// Nests only what does not fit on a line.
fn outline(value: &Value, depth: usize) -> String {
    let entries: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| (format!("{key}:"), value))
            .collect(),
        Value::Array(items) => items.iter().map(|item| ("-".to_owned(), item)).collect(),
        _ => Vec::new(),
    };
    let line = |(label, value): (String, &Value)| match value.to_string().replace('"', "") {
        flat if flat.len() <= 110 || value.is_string() => format!("{:depth$}{label} {flat}\n", ""),
        _ => format!("{:depth$}{label}\n{}", "", outline(value, depth + 2)),
    };
    entries.into_iter().map(line).collect()
}
