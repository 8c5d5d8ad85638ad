//! Reading files as people save them, and following their edits.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use tombolo_api::{Change, Object};
use tombolo_manifest::{Error, Files};

const CLEAN: &str = "\
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  ports:
    - port: 80
---
apiVersion: v1
kind: Namespace
metadata:
  name: shop
";
const SERVICE: &str = r#"{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "web"}, "spec": {"ports": [{"port": 80}]}}"#;
const NAMESPACE: &str =
    r#"{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}"#;

fn read(bytes: impl AsRef<[u8]>) -> Result<Vec<Object>, Error> {
    let mut objects = Vec::new();
    tombolo_manifest::objects(Path::new("a.yaml"), bytes.as_ref(), |object, _| {
        objects.push(object)
    })?;
    Ok(objects)
}

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(order)
        .collect()
}

#[test]
fn every_way_of_saving_a_manifest_gives_the_same_objects() {
    let crlf = CLEAN.replace('\n', "\r\n");
    let deployment =
        "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: {anything: 0644}\n";
    let variants: [Vec<u8>; _] = [
        format!("\u{feff}{CLEAN}").into(),
        CLEAN.replace("---\n", "\u{feff}---\n\u{feff}").into(),
        crlf.clone().into(),
        utf16(&crlf, u16::to_le_bytes),
        utf16(CLEAN, u16::to_be_bytes),
        format!("%YAML 1.2\n---\n# Source: a\n---\n\n--- # b\n{CLEAN}...\n---\nnull\n---").into(),
        format!("{}---\n{deployment}---\nreplicas: 3", CLEAN.replace("spec:\n", "spec: # ports\n  selector:\n")).into(),
        format!("{SERVICE}\n{NAMESPACE}").into(),
        format!("[{SERVICE},\n\t{NAMESPACE}]").into(),
        format!("--- {SERVICE}\n--- {NAMESPACE}").into(),
        format!("apiVersion: v1\nkind: List\nmetadata: {{resourceVersion: ''}}\nitems:\n- {SERVICE}\n- {NAMESPACE}\n").into(),
        format!(r#"{SERVICE} {{"apiVersion": "v1", "kind": "NamespaceList", "items": [{{"metadata": {{"name": "shop"}}}}]}}"#).into(),
    ];
    let clean = read(CLEAN).unwrap();
    assert_eq!(clean.len(), 2);
    for variant in variants {
        assert_eq!(
            read(&variant).as_ref(),
            Ok(&clean),
            "{}",
            String::from_utf8_lossy(&variant)
        );
    }
}

#[test]
fn unreadable_input_is_named_with_its_line_and_cause() {
    let laughs: String = (1..12)
        .map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9)))
        .collect();
    for (text, expected) in [
        (
            CLEAN.replace("  name: shop", "\tname: shop").into_bytes(),
            "a.yaml:12: invalid YAML",
        ),
        (
            CLEAN.replace("kind: Namespace", "kind: Namespce").into(),
            "a.yaml:10: kind: there is no kind \"Namespce\"; did you mean Namespace?",
        ),
        (
            CLEAN.replace("kind: Namespace\n", "").into(),
            "a.yaml:9: kind: is required",
        ),
        (
            CLEAN.replace("name: shop", "name: Shop").into(),
            "a.yaml:12: metadata.name",
        ),
        (
            CLEAN.replace("spec:", "{{ if .Values.x }}\nspec:").into(),
            "if this is a template, render it first",
        ),
        (
            CLEAN.replace('\n', "\r").into(),
            "a.yaml:1: lines end in a lone carriage return",
        ),
        (
            b"a: 1\nb: caf\xe9\n".to_vec(),
            "a.yaml:2: this is not UTF-8",
        ),
        (
            utf16(CLEAN, u16::to_le_bytes)[2..].to_vec(),
            "UTF-16 with no byte order mark",
        ),
        (format!("a0: &a0 x\n{laughs}").into(), "invalid YAML"),
        ("[".repeat(100_000).into(), "a.yaml:1: invalid YAML"),
    ] {
        let error = read(text).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn a_misspelt_field_is_found_on_its_line_also_inside_a_list() {
    let text = format!(
        "# A list.\n---\nkind: List\nitems:\n- {NAMESPACE}\n- apiVersion: v1\n  kind: Service\n  metadata: {{name: web}}\n  spec:\n    ports:\n    - port: 80\n      targetport: 8\n"
    );
    let mut found = Vec::new();
    tombolo_manifest::objects(Path::new("a.yaml"), text.as_bytes(), |object, source| {
        let Object::Invalid(invalid) = object else {
            return;
        };
        found.extend(
            invalid
                .errors
                .iter()
                .map(|error| (source.line_of(&error.field), error.to_string())),
        );
    })
    .unwrap();
    assert_eq!(
        found,
        [(
            12,
            "spec.ports[0].targetport: unknown field; did you mean targetPort?".to_owned()
        )]
    );
}

/// The changes that there are once the files have stood still, such as `+web:80 -shop`.
fn reload(files: &mut Files) -> String {
    reload_at(files, Instant::now()) + &reload_at(files, Instant::now() + Duration::from_secs(10))
}

fn reload_at(files: &mut Files, now: Instant) -> String {
    let describe = |change| match change {
        Change::Put(Object::Service(service)) => {
            format!("+{}:{}", service.meta.id.name, service.ports[0].port)
        }
        Change::Put(object) => format!("+{}", object.id().name),
        Change::Delete(id) => format!("-{}", id.name),
    };
    let mut changes: Vec<_> = files.reload_at(now).into_iter().map(describe).collect();
    changes.sort();
    changes.join(" ")
}

#[test]
fn a_bad_edit_changes_nothing_and_a_good_one_only_its_objects() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a.yaml");
    let later = folder.path().join("b.json");
    fs::write(&file, CLEAN).unwrap();
    fs::write(folder.path().join(".a.yaml"), "[").unwrap();
    let mut files = Files::new(vec![folder.path().to_owned()]).unwrap();
    assert_eq!(reload(&mut files), "+shop +web:80");
    for (text, expected) in [
        (CLEAN.replace("80", "81"), "+web:81"),
        (CLEAN.replace("80", "["), ""),
        (CLEAN.replace("port:", "prot:"), ""),
        (SERVICE.to_owned(), "+web:80 -shop"),
    ] {
        fs::write(&file, text).unwrap();
        assert_eq!(reload(&mut files), expected);
    }
    fs::write(&later, SERVICE.replace("80", "82")).unwrap();
    assert_eq!(reload(&mut files), "+web:82");
    fs::remove_file(&later).unwrap();
    assert_eq!(reload(&mut files), "+web:80");
}

#[test]
fn a_save_that_changes_no_object_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a.yaml");
    fs::write(&file, CLEAN).unwrap();
    let mut files = Files::new(vec![folder.path().to_owned()]).unwrap();
    assert_eq!(reload(&mut files), "+shop +web:80");
    let now = Instant::now();
    for halfway in [None, Some(""), Some(SERVICE)] {
        match halfway {
            None => fs::remove_file(&file).unwrap(),
            Some(text) => fs::write(&file, text).unwrap(),
        }
        assert_eq!(reload_at(&mut files, now), "");
        assert_eq!(reload_at(&mut files, now + Duration::from_millis(400)), "");
        fs::write(&file, CLEAN).unwrap();
        assert_eq!(reload(&mut files), "");
    }
}

#[test]
fn a_file_that_is_renamed_over_another_counts_at_once() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("a.yaml");
    let next = folder.path().join(".next");
    fs::write(&file, CLEAN).unwrap();
    let mut files = Files::new(vec![folder.path().to_owned()]).unwrap();
    reload(&mut files);
    fs::write(&next, SERVICE).unwrap();
    fs::rename(&next, &file).unwrap();
    assert_eq!(reload_at(&mut files, Instant::now()), "-shop");
}
