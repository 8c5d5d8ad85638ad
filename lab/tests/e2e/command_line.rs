//! The commands that need no cluster.

use anyhow::{Context, Result, ensure};
use tombolo_lab::{curl, dig};

use crate::support::*;

#[test]
fn the_lines_that_the_demo_prints_work() {
    tombolo_lab::run(|lab| {
        let demo = lab.tombolo("demo")?;
        let metrics = demo.wait_for_log("/metrics")?;
        let guide = demo.logs();
        let line = |start: &'static str| {
            guide
                .lines()
                .filter_map(move |line| line.trim().strip_prefix(start))
        };
        let words: Vec<_> = line("dig @")
            .next()
            .context("no dig line")?
            .split(' ')
            .collect();
        ensure!(dig(format!("{}:{}", words[0], words[2]), words[3], "A")? == ["127.0.0.1"]);

        let requests: Vec<_> = line("curl ").collect();
        let bodies = |args: &str| {
            (0..20)
                .map(|_| Ok(curl(args)?.body))
                .collect::<Result<std::collections::BTreeSet<_>>>()
        };
        becomes(2, || Ok(bodies(requests[0])?.len()))?;
        demo.wait_for_log("endpoint is unhealthy")?;
        let carts = bodies(requests[1])?;
        ensure!(
            carts.len() == 1
                && carts
                    .iter()
                    .all(|body| body.contains("from cart-") && !body.contains("cart-3")),
            "{carts:?}"
        );
        let explain = guide
            .lines()
            .find_map(|line| line.split_once("tombolo explain"))
            .context("no explain line")?
            .1;
        ensure!(
            lab.tombolo(&format!("explain {explain}"))?
                .wait()?
                .success()
        );
        ensure!(
            curl(metrics.trim().trim_start_matches("curl "))?
                .body
                .contains("tombolo_objects")
        );
        Ok(())
    });
}

#[test]
fn check_gives_one_result_however_the_manifest_was_saved() -> Result<()> {
    let faulty = SHOP.replace("- name: web\n          port", "- name: wbe\n          port");
    for (text, code) in [(SHOP.to_owned(), 0), (faulty, 1)] {
        let clean = check(&["-o", "json"], text.as_bytes())?;
        ensure!(
            clean.0 == code && clean.1.contains("\"Programmed\""),
            "{clean:?}"
        );
        let crlf = text.replace('\n', "\r\n");
        let variants: [Vec<u8>; _] = [
            format!("\u{feff}{text}").into(),
            format!("\u{feff}{crlf}")
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect(),
            crlf.into(),
            text.replace("---\n", "---\n# Nothing.\n---\n\n---\n")
                .replace("spec:\n", "spec: # Here.\n")
                .into(),
            clean.1.clone().into(),
        ];
        for variant in variants {
            ensure!(
                check(&["-o", "json"], &variant)? == clean,
                "{}",
                String::from_utf8_lossy(&variant)
            );
        }
    }
    Ok(())
}

#[test]
fn check_points_at_the_line_and_suggests_the_name() -> Result<()> {
    let (code, text) = check(
        &[],
        SHOP.replace("- name: web\n          port", "- name: wbe\n          port")
            .as_bytes(),
    )?;
    let expected = "\
error: HTTPRoute default/shop: Gateway shop: ResolvedRefs=False (BackendNotFound): spec.rules[0].backendRefs[0]: Service default/wbe does not exist
  --> <stdin>:30
   30 |         - name: wbe
      = help: did you mean Service default/web?

4 objects checked: 1 error, 0 warnings
";
    assert_eq!((code, text.as_str()), (1, expected));
    assert_eq!(check(&[], b"a: [")?.0, 2);
    assert_eq!(check(&["no-such-file"], b"")?.0, 2);
    Ok(())
}
