// Chromium, driven a line at a time. Each line of input is a step, and gets a line of JSON.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const [packages, executablePath] = process.argv.slice(2);
const { chromium } = createRequire(`${packages}/`)("playwright-core");
const browser = await chromium.launch({ executablePath, args: ["--host-resolver-rules=MAP *.test 127.0.0.1"] });
let page = await browser.newPage();

const steps = {
  // Goes to a URL, and fills in whatever the provider asks on the way.
  async visit(url, user) {
    let response = await page.goto(url);
    let wasAsked = false;
    while (page.url().startsWith("http://127.0.0.1:9000/")) {
      if (await page.$("input[name=login]")) {
        wasAsked = true;
        await page.fill("input[name=login]", user);
        await page.fill("input[name=password]", "any");
      }
      [response] = await Promise.all([page.waitForNavigation(), page.click("button[type=submit]")]);
    }
    return { url: page.url(), status: response.status(), body: await response.text(), wasAsked };
  },
  // As the page's own script, which sends several requests at once.
  fetch: (path) =>
    page.evaluate((path) => Promise.all([1, 2, 3, 4].map(async (at) => (await fetch(`${path}?${at}`)).status)), path),
  open: async (url) => (await page.goto(url)).url(),
  async forget() {
    page = await browser.newPage();
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const [step, ...words] = line.split(" ");
  console.log(JSON.stringify((await steps[step](...words)) ?? null));
}
await browser.close();
