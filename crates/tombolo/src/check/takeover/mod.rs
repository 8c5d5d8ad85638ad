//! Finds ingress-nginx in a cluster, so that `check` runs with the settings that would replace it.

use std::fmt::Write;

use anyhow::{Result, bail};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::ListParams;
use kube::{Api, Client};
use serde_json::{Value, json};
use tombolo_api::core::ServiceType;
use tombolo_api::ingress::{Backend, Ingress};
use tombolo_api::{Change, Kind, Object, ObjectRef, Record, Str};
use tombolo_inspect::diagnostic::Diagnostic;
use tombolo_translate::Translator;

use self::controller::Controller;
use self::services::Services;
use self::survey::Survey;
use crate::flags::TranslationFlags;
use crate::printable;

mod callouts;
mod controller;
mod differences;
mod services;
mod survey;
mod values;

/// What was found of ingress-nginx.
#[derive(Default)]
pub struct Search {
    survey: Survey,
    pub takeover: Option<Takeover>,
}

/// The replacement of one controller.
pub struct Takeover {
    controller: Controller,
    /// Its main class, then those that become aliases.
    classes: Vec<Str>,
    services: Services,
    webhooks: Vec<String>,
    /// Those whose Ingresses it serves. Unset means all.
    namespaces: Option<Vec<Str>>,
}

impl Search {
    /// Chooses the controller that is `named`, or else the one of a class in `flags`. With
    /// `takes_any`, and no such class, the only one will do.
    pub async fn run(
        client: &Client,
        named: Option<&str>,
        flags: &TranslationFlags,
        takes_any: bool,
    ) -> Result<Self> {
        let mut survey = Survey::of(client).await;
        let is_open = takes_any && flags.ingress_class == ["tombolo"] && !flags.uses_kong();
        let is_meant = |controller: &Controller| match named {
            Some(name) => name == format!("{}/{}", controller.namespace, controller.name),
            None if is_open => true,
            None => {
                let classes = survey.classes_of(controller);
                classes.iter().any(|it| flags.ingress_class.contains(it))
            }
        };
        let all = 0..survey.controllers.len();
        let meant: Vec<_> = all
            .filter(|at| is_meant(&survey.controllers[*at]))
            .collect();
        let controller = match (&meant[..], named) {
            ([], Some(name)) => bail!("no Deployment or DaemonSet {name} runs ingress-nginx"),
            ([only], _) => Some(survey.controllers.remove(*only)),
            _ => None,
        };
        let takeover = match controller {
            Some(controller) => Some(Takeover::of(client, &survey, controller).await),
            None => None,
        };
        Ok(Self { survey, takeover })
    }

    pub fn diagnostics(&self, translator: &Translator) -> Vec<Diagnostic> {
        let mut found = differences::of_webhooks(&self.survey, translator);
        match &self.takeover {
            Some(takeover) => {
                found.extend(differences::of_class(takeover));
                found.extend(differences::of_ingresses(takeover, translator));
            }
            None => found.extend(differences::of_unknown_settings(translator)),
        }
        found
    }

    /// The controllers that were not chosen.
    pub fn others(&self) -> Vec<String> {
        let describe = |controller: &Controller| {
            let classes = self.survey.classes_of(controller).join(", ");
            format!("{}, for {classes}", controller.title())
        };
        self.survey.controllers.iter().map(describe).collect()
    }

    pub fn render(&self, translator: &Translator) -> Result<String> {
        let mut text = String::new();
        for other in self.others() {
            let hint = "choose it with --old-controller NS/NAME";
            writeln!(text, "not checked:  {}; {hint}", printable(&other))?;
        }
        if let Some(takeover) = &self.takeover {
            text += &takeover.render(translator)?;
        }
        Ok(text)
    }
}

impl Takeover {
    async fn of(client: &Client, survey: &Survey, controller: Controller) -> Self {
        let services = Services::of(client, &controller).await;
        let its_own = survey.webhooks.iter();
        let its_own = its_own.filter(|it| services.selecting.contains(&it.service));
        Self {
            classes: survey.classes_of(&controller),
            webhooks: its_own.map(|it| it.name.clone()).collect(),
            namespaces: watched_namespaces(client, &controller).await,
            services,
            controller,
        }
    }

    fn class(&self) -> ObjectRef {
        ObjectRef::global(Kind::IngressClass, &self.classes[0])
    }

    /// Adds the controller's settings to the flags. Those that were given stand.
    pub fn fill_in(&self, flags: &mut TranslationFlags) {
        let controller = &self.controller;
        let class = &self.classes[0];
        flags.ingress_class.retain(|it| !self.classes.contains(it));
        flags.ingress_class.insert(0, class.clone());
        for alias in &self.classes[1..] {
            let pair = (alias.clone(), class.clone());
            if !flags.ingress_class_alias.contains(&pair) {
                flags.ingress_class_alias.push(pair);
            }
        }
        if controller.is_on("watch-ingress-without-class") {
            flags.default_ingress_class.get_or_insert(class.clone());
        }
        let nginx = &mut flags.nginx;
        nginx.nginx_class.push(class.clone());
        for (ours, theirs, kind) in [
            (&mut nginx.nginx_configmap, "configmap", Kind::ConfigMap),
            (
                &mut nginx.nginx_tcp_services,
                "tcp-services-configmap",
                Kind::ConfigMap,
            ),
            (
                &mut nginx.nginx_udp_services,
                "udp-services-configmap",
                Kind::ConfigMap,
            ),
            (
                &mut nginx.nginx_default_backend,
                "default-backend-service",
                Kind::Service,
            ),
            (
                &mut flags.default_certificate,
                "default-ssl-certificate",
                Kind::Secret,
            ),
        ] {
            if ours.is_none() {
                *ours = controller.object(theirs, kind);
            }
        }
    }

    /// Translates again, with the settings that follow from the objects, and without the Ingresses
    /// that the controller does not watch.
    pub fn complete(&self, first: &Translator) -> Translator {
        let mut taken = ingresses(first, &self.class());
        let mut unwatched = Vec::new();
        if let Some(watched) = &self.namespaces {
            (taken, unwatched) = taken
                .into_iter()
                .partition(|it| watched.contains(&it.meta.id.namespace));
        }
        let mut config = first.config().clone();
        let mut callouts = callouts::needed(&taken, setting(first, "global-auth-url"));
        callouts.extend(config.allowed_callouts.0);
        config.allowed_callouts.0 = callouts.into_iter().collect();
        config.allow_external_names |= !self.controller.is_on("disable-svc-external-name")
            && taken.iter().any(|it| uses_external_name(first, it));

        let mut translator = Translator::new(config);
        for object in first.store().iter() {
            translator.apply(Change::Put(object.clone()));
        }
        for ingress in unwatched {
            translator.apply(Change::Delete(ingress.meta.id.clone()));
        }
        translator
    }

    pub fn values(&self, translator: &Translator) -> Value {
        values::of(self, translator)
    }

    /// Where the release must be, for the old Service to select its pods.
    fn namespace(&self) -> &str {
        let published = self.services.published.as_ref();
        published.map_or(&self.controller.namespace, |id| &id.namespace)
    }

    pub fn to_json(&self, translator: &Translator) -> Value {
        json!({
            "controller": self.controller.title(),
            "classes": self.classes,
            "webhooks": self.webhooks,
            "namespace": self.namespace(),
            "values": self.values(translator),
        })
    }

    fn render(&self, translator: &Translator) -> Result<String> {
        let mut text = format!(
            "\nfound:        ingress-nginx, as {}\n",
            self.controller.title()
        );
        for webhook in &self.webhooks {
            writeln!(
                text,
                "webhook:      delete the ValidatingWebhookConfiguration {webhook} before you stop it, \
                 or no Ingress can be written"
            )?;
        }
        let namespace = self.namespace();
        writeln!(
            text,
            "values:       for a release in the namespace {namespace}; --values prints them alone"
        )?;
        for line in serde_saphyr::to_string(&self.values(translator))?.lines() {
            writeln!(text, "  {}", printable(line))?;
        }
        Ok(text + "\n")
    }
}

async fn watched_namespaces(client: &Client, controller: &Controller) -> Option<Vec<Str>> {
    if let Some(only) = controller.flag("watch-namespace") {
        return Some(vec![only.into()]);
    }
    let params = ListParams::default().labels(controller.flag("watch-namespace-selector")?);
    let name = |it: Namespace| it.metadata.name.map(Str::from);
    let mut names = survey::list(Api::all(client.clone()), &params, name).await;
    // To the chart, none would mean all.
    if names.is_empty() {
        names.push(controller.namespace.as_str().into());
    }
    Some(names)
}

/// Those of a class, by namespace and name.
fn ingresses<'t>(translator: &'t Translator, class: &ObjectRef) -> Vec<&'t Record<Ingress>> {
    let mut found = Vec::new();
    for object in translator.store().iter() {
        if let Object::Ingress(ingress) = object
            && translator.class_of(ingress).as_ref() == Some(class)
        {
            found.push(&**ingress);
        }
    }
    found.sort_by(|a, b| a.meta.id.cmp(&b.meta.id));
    found
}

/// A value in the controller's ConfigMap.
fn setting<'t>(translator: &'t Translator, key: &str) -> Option<&'t Str> {
    let id = translator.config().nginx.config_map.as_ref()?;
    match translator.store().get(id)? {
        Object::ConfigMap(map) => map.data.get(key),
        _ => None,
    }
}

fn uses_external_name(translator: &Translator, ingress: &Record<Ingress>) -> bool {
    let paths = ingress.rules.iter().flat_map(|rule| &rule.paths);
    let mut backends = paths.map(|it| &it.backend).chain(&ingress.default_backend);
    backends.any(|backend| {
        let Backend::Service { name, .. } = backend else {
            return false;
        };
        let id = ingress.meta.id.sibling(Kind::Service, name);
        matches!(
            translator.store().get(&id),
            Some(Object::Service(service)) if matches!(service.kind, ServiceType::ExternalName(_))
        )
    })
}
