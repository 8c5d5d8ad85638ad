//! The default timeouts, which are read from the Model as no test can wait them out.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use tombolo_api::{Change, Kind, ObjectRef};
use tombolo_model::{IoTimeouts, Timeouts};
use tombolo_translate::{Config, Translator};

use super::case::Case;
use super::manifests;

#[test]
fn only_an_nginx_like_class_with_the_config_map_has_timeouts() -> Result<()> {
    let seconds = |count| Some(Duration::from_secs(count));
    let of_nginx = Timeouts {
        io: IoTimeouts {
            connect: seconds(5),
            read: seconds(60),
            write: seconds(60),
        },
        ..Timeouts::default()
    };
    assert_eq!(timeouts("nginx", true)?, of_nginx);
    assert_eq!(timeouts("nginx", false)?, Timeouts::default());
    assert_eq!(timeouts("tombolo", true)?, Timeouts::default());
    Ok(())
}

fn timeouts(class: &str, follows_config_map: bool) -> Result<Timeouts> {
    let mut config = Config {
        ingress_classes: vec![class.into()],
        ..Config::default()
    };
    if follows_config_map {
        let (namespace, name) = manifests::CONTROLLER.split_once('/').context("no name")?;
        config.nginx.config_map = Some(ObjectRef::new(Kind::ConfigMap, namespace, name));
    }
    let case = format!("{{class: {class}, configMap: {{}}, hosts: [{{host: a.test}}]}}");
    let text = manifests::of(&Case::parse(&case)?)?;
    let mut translator = Translator::new(config);
    tombolo_manifest::objects(Path::new("case"), text.as_bytes(), |object, _| {
        translator.apply(Change::Put(object))
    })?;
    translator.settle();
    let mut routes = translator.model().routes.values();
    Ok(routes.next().context("no route")?.rules[0]
        .policy()
        .timeouts)
}
