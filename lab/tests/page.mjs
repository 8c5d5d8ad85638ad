// Opens the status page in Chromium, waits until it shows some texts, and then works it with the keyboard alone.
// It prints what it has seen as JSON.
import { createRequire } from "node:module";

const [packages, executablePath, url, colorScheme, screenshot, ...texts] = process.argv.slice(2);
const { chromium } = createRequire(`${packages}/`)("playwright-core");
const browser = await chromium.launch({ executablePath });
const page = await browser.newPage({ colorScheme, viewport: { width: 1280, height: 720 } });
const seen = { errors: [] };
page.on("pageerror", (error) => seen.errors.push(error.message));
page.on("console", (message) => message.type() === "error" && seen.errors.push(message.text()));

const shows = (text) => page.locator("body", { hasText: text }).waitFor();
const focused = () => page.evaluate(() => document.activeElement.dataset.key ?? document.activeElement.id);
const redrawn = async () => (await page.locator("#traffic > *").elementHandle()).waitForElementState("hidden");
async function press(key) {
  await page.keyboard.press(key);
  return focused();
}

try {
  await page.goto(url);
  for (const text of texts) await shows(text);
  await page.screenshot({ path: screenshot, fullPage: true });
  seen.background = await page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  seen.charted = await page.locator(".card:has(polyline)").evaluateAll((cards) => cards.map((it) => it.dataset.key));
  seen.flows = await page.locator(".flow title").allTextContents();
  seen.causes = await page.locator(".cause").allTextContents();

  seen.walk = [await press("/")];
  await page.keyboard.type("cart");
  await shows("routes (1 of");
  seen.walk.push(await press("ArrowDown"), await press("ArrowRight"), await press("Enter"));
  await shows("Only Service default/cart:80");
  await redrawn();
  seen.walk.push(await focused());
  await press("Escape");
  await page.locator("#unfocus").waitFor({ state: "hidden" });
  seen.walk.push(await focused());
  if (seen.causes.length > 0) {
    await page.locator(".cause").first().press("Enter");
    await page.locator(".cause[aria-pressed=true]").waitFor();
    seen.ofFirstCause = await page.locator(".card strong").allTextContents();
  }
} catch (error) {
  seen.errors.push(error.message, await page.locator("body").innerText());
}
console.log(JSON.stringify(seen));
await browser.close();
